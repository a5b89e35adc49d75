/* TIMER0 of the nRF51 at 16 MHz, which is the core's clock. */
#include "machine.h"

#define TIMER(index, offset) REGISTER(BAREJAX_COUNTER_ADDRESS + 0x1000u * (index) + (offset))

enum { START = 0x000, CAPTURE = 0x040, BIT_MODE = 0x508, PRESCALER = 0x510, CAPTURED = 0x540 };
enum { BITS_32 = 3, SLOW_SHIFT = 9 };

void barejax_counter_start(void) {
    for (uint32_t index = 0; index < 2; index++) {
        TIMER(index, BIT_MODE) = BITS_32;
        TIMER(index, PRESCALER) = index * SLOW_SHIFT;
        TIMER(index, START) = 1;
    }
}

uint64_t barejax_port_ticks(void) {
    TIMER(0, CAPTURE) = 1;
    uint32_t fast = TIMER(0, CAPTURED);
#ifdef BAREJAX_EMULATED
    /* TIMER1 says how often TIMER0 has wrapped. No branch, so every reading costs the same. */
    TIMER(1, CAPTURE) = 1;
    uint64_t estimate = (uint64_t)TIMER(1, CAPTURED) << SLOW_SHIFT;
    return estimate + (uint64_t)(int64_t)(int32_t)(fast - (uint32_t)estimate);
#else
    /* On the chip TIMER1 has only 16 bits, so this holds for calls of up to 268 s. */
    static uint64_t total;
    return total += fast - (uint32_t)total;
#endif
}
