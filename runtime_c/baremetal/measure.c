/* Counts the ticks of one call, and the stack that it dirties. */
#include "machine.h"

#define PAINT 0xC5AC5AC5u

/* Keeps the program's stack clear of the frames of barejax_port_ticks(). */
__attribute__((noinline)) static int32_t barejax_enter(const struct barejax_program *program, barejax_function run,
                                                       uint8_t *arena, const void *qpu) {
    volatile int32_t padding[8];
    padding[0] = program->call(run, arena, qpu);
    return padding[0];
}

/* The probe and the program go through these very instructions, so the difference between them is exact. */
__attribute__((noinline)) static void time_call(const struct barejax_program *program, barejax_function run,
                                                uint8_t *arena, const void *qpu, struct barejax_result *result) {
    uint64_t start = barejax_port_ticks();
    result->status = barejax_enter(program, run, arena, qpu);
    result->ticks = barejax_port_ticks() - start;
}

void barejax_port_measure(const struct barejax_program *program, uint8_t *arena, const void *qpu,
                          struct barejax_result *result) {
    barejax_function volatile probe = barejax_probe; /* or the compiler would make time_call a copy for it */
    time_call(program, probe, arena, qpu, result);
    result->idle_ticks = (uint32_t)result->ticks;
    volatile uint32_t *entry_stack = (uint32_t *)(uintptr_t)(uint32_t)result->status, *word;
    for (word = barejax_stack_bottom; word < entry_stack; word++) {
        *word = PAINT;
    }
    time_call(program, program->run, arena, qpu, result);
    for (word = barejax_stack_bottom; word < entry_stack && *word == PAINT; word++) {
    }
    result->stack_bytes = (uint32_t)(entry_stack - word) * 4;
    if (word < barejax_stack_bottom + 4) {
        result->problems |= BAREJAX_STACK_EXHAUSTED;
    }
}
