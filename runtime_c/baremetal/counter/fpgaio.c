/* The counters in the FPGAIO block of Arm's MPS2 and MPS3. */
#include "machine.h"

#define CLOCK_100_HZ REGISTER(BAREJAX_COUNTER_ADDRESS + 0x14)
#define COUNTER REGISTER(BAREJAX_COUNTER_ADDRESS + 0x18)

void barejax_counter_start(void) {
    CLOCK_100_HZ = 0;
    COUNTER = 0;
}

/* The slow counter says how often the fast one has wrapped. No branch, so every reading costs the same. */
uint64_t barejax_port_ticks(void) {
    uint64_t estimate = (uint64_t)CLOCK_100_HZ * (BAREJAX_COUNTER_HZ / 100);
    return estimate + (uint64_t)(int64_t)(int32_t)(COUNTER - (uint32_t)estimate);
}
