/* RISC-V's cycle counter. */
#include "csr.h"
#include "machine.h"

void barejax_counter_start(void) {}

/* If the low half wrapped between the reads, its top bit says which high half is its own.
 * No branch, so every reading costs the same. */
uint64_t barejax_port_ticks(void) {
    uint32_t before = CSR_READ(MCYCLEH), low = CSR_READ(MCYCLE), after = CSR_READ(MCYCLEH);
    return (uint64_t)(after - ((after - before) & (low >> 31))) << 32 | low;
}
