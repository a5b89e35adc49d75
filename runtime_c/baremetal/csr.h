/* RISC-V's control registers, as raw encodings: assemblers disagree on whether the mnemonics need Zicsr in -march. */
#ifndef BAREJAX_CSR_H
#define BAREJAX_CSR_H

#include <stdint.h>

enum { FCSR = 0x003, MSTATUS = 0x300, MTVEC = 0x305, MEPC = 0x341, MCAUSE = 0x342, MTVAL = 0x343 };
enum { PMPCFG0 = 0x3A0, PMPADDR0 = 0x3B0, PMPADDR1 = 0x3B1 };
enum { MCYCLE = 0xB00 - 0x1000, MCYCLEH = 0xB80 - 0x1000 }; /* the immediate is signed */

#define CSR_READ(csr)                                                                \
    __extension__({                                                                  \
        uint32_t value_;                                                             \
        __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(value_) : "i"(csr));   \
        value_;                                                                      \
    })
#define CSR_WRITE(csr, value) __asm__ volatile(".insn i 0x73, 1, x0, %0, %1" ::"r"(value), "i"(csr) : "memory")

#endif
