/* The device's end of the serial protocol, with which a host calls compiled programs. */
#ifndef BAREJAX_LINK_H
#define BAREJAX_LINK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BAREJAX_IDENTITY_BYTES 8
#define BAREJAX_NOT_MEASURED UINT32_MAX

/* Bits of barejax_result.problems. */
#define BAREJAX_INPUT_WRITTEN 1u
#define BAREJAX_STACK_EXHAUSTED 2u

struct barejax_qpu;
typedef void (*barejax_function)(void);

struct barejax_program {
    const char *name;
    uint8_t identity[BAREJAX_IDENTITY_BYTES]; /* a hash of the build */
    uint32_t workspace_bytes;
    barejax_function run; /* NAME_run */
    /* Calls `run` with the arguments that the table at the start of the arena lists. */
    int32_t (*call)(barejax_function run, uint8_t *arena, const void *qpu);
    const struct barejax_qpu *(*open_qpu)(uint32_t seed); /* NULL for a classical program */
};

struct barejax_service {
    const struct barejax_program *programs;
    uint32_t program_count;
    uint8_t *arena; /* 16-byte aligned; holds the arguments and the workspace of one call */
    uint32_t arena_bytes;
};

/* Generated for each firmware or package. */
extern const struct barejax_service barejax_service;

struct barejax_result {
    uint64_t ticks;
    uint32_t idle_ticks; /* what the same measurement gives for a function of two instructions */
    int32_t status;
    uint32_t stack_bytes; /* or BAREJAX_NOT_MEASURED */
    uint32_t problems;
};

struct barejax_fault {
    uint32_t cause;   /* Arm: CFSR, or 0 where there is none. RISC-V: mcause */
    uint32_t pc;      /* 0 if unknown */
    uint32_t address; /* Arm: BFAR or MMFAR. RISC-V: mtval */
    uint32_t problems;
};

/* Handles the request that has arrived, if any. Call it over and over. */
void barejax_link_poll(const struct barejax_service *service);

/* During a call: sends a request to the host and waits for its reply.
 * Returns the reply's length, or -1 if it is too long or the host has gone. */
int32_t barejax_link_exchange(const void *request, uint32_t request_bytes, void *reply, uint32_t reply_capacity);

/* From a fault handler: reports the fault, and returns when a host starts anew. Then reset the processor. */
void barejax_link_report_fault(const struct barejax_fault *fault);

#ifdef __cplusplus
}
#endif

#endif
