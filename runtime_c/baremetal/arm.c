/* Cortex-M: the vector table, reset and faults. */
#include "machine.h"

#define VTOR REGISTER(0xE000ED08)
#define AIRCR REGISTER(0xE000ED0C)
#define CFSR REGISTER(0xE000ED28)
#define MMFAR REGISTER(0xE000ED34)
#define BFAR REGISTER(0xE000ED38)
#define CPACR REGISTER(0xE000ED88)

enum { MMFAR_VALID = 1 << 7, RESET_REQUEST = 0x05FA0004, FPU_ACCESS = 0xF << 20 };

struct vector_table {
    uint32_t *stack;
    barejax_function reset, faults[13], systick;
};

static const struct vector_table vectors __attribute__((used, section(".start")));

void barejax_reset(void) {
    /* A boot loader may jump here without a reset, with its own table in force. A Cortex-M0 ignores this. */
    VTOR = (uint32_t)(uintptr_t)&vectors;
    __asm__ volatile("dsb" ::: "memory");
    /* Under the soft ABI the FPU stays off, so that a stray instruction for it faults. */
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    CPACR |= FPU_ACCESS;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    barejax_start();
}

__attribute__((naked)) void barejax_probe(void) {
    __asm__("mov r0, sp\n bx lr");
}

__attribute__((used)) void barejax_report_fault(uint32_t pc, uint32_t problems) {
    struct barejax_fault fault = {0, pc, 0, problems};
#if __ARM_ARCH_ISA_THUMB >= 2
    fault.cause = CFSR;
    fault.address = fault.cause & MMFAR_VALID ? MMFAR : BFAR;
#endif
    barejax_link_report_fault(&fault);
    AIRCR = RESET_REQUEST;
    for (;;) {
    }
}

/* The stack may be what failed, so this reads the saved PC only if it is sound, and then starts it afresh. */
__attribute__((naked)) static void fault_handler(void) {
    __asm__(".syntax unified\n"
            "   movs r0, #0\n"
            "   movs r1, #2\n" /* BAREJAX_STACK_EXHAUSTED */
            "   mov r2, sp\n"
            "   ldr r3, =barejax_stack_bottom\n"
            "   cmp r2, r3\n"
            "   blo 1f\n"
            "   ldr r0, [r2, #24]\n"
            "   movs r1, #0\n"
            "1: ldr r2, =barejax_stack_top\n"
            "   mov sp, r2\n"
            "   bl barejax_report_fault\n"
            "   .ltorg");
}

__attribute__((weak)) void barejax_systick_handler(void) {}

#define F fault_handler
#define VECTORS {barejax_stack_top, barejax_reset, {F, F, F, F, F, F, F, F, F, F, F, F, F}, barejax_systick_handler}

static const struct vector_table vectors = VECTORS;
#ifdef BAREJAX_VECTOR_ORIGIN
__attribute__((used, section(".boot"))) static const struct vector_table boot_vectors = VECTORS;
#endif
