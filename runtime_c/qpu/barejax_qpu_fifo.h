/* A QPU behind memory-mapped FIFOs, such as a sequencer in an FPGA. docs/qpu-interface.md has the register map. */
#ifndef BAREJAX_QPU_FIFO_H
#define BAREJAX_QPU_FIFO_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The index of each 32-bit register. */
enum barejax_fifo_register {
    BAREJAX_FIFO_ID,
    BAREJAX_FIFO_QUBITS,
    BAREJAX_FIFO_STATUS,
    BAREJAX_FIFO_CLEAR,
    BAREJAX_FIFO_COMMAND,
    BAREJAX_FIFO_ARGUMENT,
    BAREJAX_FIFO_RESULT,
    BAREJAX_FIFO_VALUE,
    BAREJAX_FIFO_TIME_LOW,
    BAREJAX_FIFO_TIME_HIGH,
    BAREJAX_FIFO_SYNDROME,
    BAREJAX_FIFO_ROUND,
    BAREJAX_FIFO_STAMP_LOW,
    BAREJAX_FIFO_STAMP_HIGH,
    BAREJAX_FIFO_BITS,
    BAREJAX_FIFO_REGISTERS
};

#define BAREJAX_FIFO_MAGIC 0x42510001u /* "BQ", and the version of the register map */
#define BAREJAX_FIFO_MAX_QUBITS 4095

/* STATUS. The last four are faults, which stay set until CLEAR is written. */
#define BAREJAX_FIFO_FULL 0x001u
#define BAREJAX_FIFO_BUSY 0x002u
#define BAREJAX_FIFO_LATE 0x100u
#define BAREJAX_FIFO_OVERFLOW 0x200u
#define BAREJAX_FIFO_WIRE 0x400u
#define BAREJAX_FIFO_UNSUPPORTED 0x800u

/* RESULT and SYNDROME */
#define BAREJAX_FIFO_VALID 0x80000000u
#define BAREJAX_FIFO_FAULT 0x40000000u
#define BAREJAX_FIFO_FINAL 0x20000000u

/* COMMAND is opcode << 24 | second << 12 | first. Below these, the opcode is a gate's kind. */
enum barejax_fifo_opcode {
    BAREJAX_FIFO_BEGIN = 0x40,
    BAREJAX_FIFO_MEASURE = 0x41,
    BAREJAX_FIFO_END = 0x42,
    BAREJAX_FIFO_GET = 0x43,
    BAREJAX_FIFO_SET = 0x44
};

/* Returns QPU_IO if the ID register does not match. `timeout` is in ticks of the TIME registers. */
int32_t barejax_fifo_init(barejax_qpu_t *qpu, volatile uint32_t *registers, barejax_ticks_t timeout);

#ifdef __cplusplus
}
#endif
#endif
