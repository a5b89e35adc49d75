/* A state-vector simulator. It works in 32-bit fixed point, so it needs no FPU and every core gets the same bits. */
#ifndef BAREJAX_QPU_SIMULATOR_H
#define BAREJAX_QPU_SIMULATOR_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BAREJAX_SIMULATOR_MAX_QUBITS 28
#define BAREJAX_SIMULATOR_WORDS(qubits) (2u << (qubits))

typedef struct barejax_simulator {
    barejax_qpu_t qpu;
    float drive_gain; /* 1 at first. Change it to give RX and RY an error for a calibration to find */

    /* In MHz, and 0 at first. During a delay a qubit turns about Z at its frequency less the calibrated one. Each
     * shot adds `drift` to every frequency, and a random step with the standard deviation `wander`. */
    float frequency[BAREJAX_SIMULATOR_MAX_QUBITS], drift, wander;

    /* Private. */
    float calibration[2][BAREJAX_SIMULATOR_MAX_QUBITS]; /* by key */
    int32_t *state;
    uint64_t random;
    barejax_ticks_t ticks;
    uint32_t active;   /* the qubits of this shot */
    uint32_t drawn;    /* a basis state, drawn at the first measurement after a gate */
    uint32_t measured; /* the qubits that are to collapse to `drawn` before the next gate */
    uint32_t phase;    /* global, of PennyLane's gates over the rotations that stand for them */
    uint32_t results, unread;
    uint8_t can_replay;
} barejax_simulator_t;

/* `state` has BAREJAX_SIMULATOR_WORDS(qubits) words. A tick is one gate or measurement. */
int32_t barejax_simulator_init(barejax_simulator_t *simulator, int32_t *state, uint32_t qubits, uint32_t seed);

#ifdef __cplusplus
}
#endif
#endif
