/* RISC-V in machine mode: reset and traps. */
#include "csr.h"
#include "machine.h"

__attribute__((naked)) void barejax_probe(void) {
    __asm__("mv a0, sp\n ret");
}

__attribute__((used)) void barejax_report_fault(const uint32_t *stack) {
    uint32_t problems = stack < barejax_stack_bottom ? BAREJAX_STACK_EXHAUSTED : 0;
    struct barejax_fault fault = {CSR_READ(MCAUSE), CSR_READ(MEPC), CSR_READ(MTVAL), problems};
    barejax_link_report_fault(&fault);
    barejax_reset();
}

__attribute__((naked, aligned(4))) static void trap_handler(void) {
    __asm__("mv a0, sp\n la sp, barejax_stack_top\n tail barejax_report_fault");
}

__attribute__((used)) void barejax_configure_core(void) {
    CSR_WRITE(MTVEC, trap_handler);
    /* Interrupts go off. Under the soft ABI so does the FPU, so that a stray instruction for it traps. */
#ifdef __riscv_flen
    CSR_WRITE(MSTATUS, 1u << 13);
    CSR_WRITE(FCSR, 0u);
#else
    CSR_WRITE(MSTATUS, 0u);
#endif
#ifdef BAREJAX_EMULATED
    /* QEMU's "flash" may be RAM. Lock it to reading and executing, so that an overflowing stack traps. */
    CSR_WRITE(PMPADDR0, BAREJAX_FLASH_ORIGIN / 4);
    CSR_WRITE(PMPADDR1, BAREJAX_FLASH_ORIGIN / 4 + BAREJAX_FLASH_BYTES / 4);
    CSR_WRITE(PMPCFG0, 0x8Du << 8);
#endif
    barejax_start();
}

__attribute__((naked, section(".start"))) void barejax_reset(void) {
    __asm__("la sp, barejax_stack_top\n tail barejax_configure_core");
}
