/* SysTick at the core's clock. It has 24 bits, so an interrupt counts its wraps. */
#include "machine.h"

#define CONTROL REGISTER(0xE000E010)
#define RELOAD REGISTER(0xE000E014)
#define CURRENT REGISTER(0xE000E018)

enum { ENABLE = 1, INTERRUPT = 2, CORE_CLOCK = 4, BITS = 24, MASK = (1 << BITS) - 1 };

static volatile uint32_t wraps;

void barejax_systick_handler(void) {
    wraps++;
}

void barejax_counter_start(void) {
    RELOAD = MASK;
    CURRENT = 0;
    CONTROL = ENABLE | INTERRUPT | CORE_CLOCK;
}

uint64_t barejax_port_ticks(void) {
    uint32_t high, low;
    do {
        high = wraps;
        low = -CURRENT & MASK; /* it counts down, and interrupts on reaching 0 */
        __asm__ volatile("isb" ::: "memory");
    } while (high != wraps);
    return (uint64_t)high << BITS | low;
}
