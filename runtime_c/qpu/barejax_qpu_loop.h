/* The periodic loop of error correction: read a round of syndromes, call a compiled step, and apply or track its
 * correction. The QPU sets the period, and the loop holds each round to a deadline. */
#ifndef BAREJAX_QPU_LOOP_H
#define BAREJAX_QPU_LOOP_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One gate of a correction. It is applied when the step sets any of the bits in `mask`. */
typedef struct barejax_correction {
    uint32_t mask;
    barejax_gate_t gate;
} barejax_correction_t;

typedef struct barejax_loop {
    const barejax_qpu_t *qpu; /* needs `read_syndrome` and `now` */
    uint32_t qubits;          /* for the QPU's `begin` */

    /* Calls NAME_run on the state in `context`, and returns its status. Bit i of the correction means that logical
     * qubit i has flipped since the last correction. In the final round it also holds the readout itself. */
    int32_t (*step)(void *context, const barejax_syndrome_t *syndrome, uint32_t *correction);
    void *context;

    uint32_t *bits; /* room for one round, or for the final readout */
    uint32_t words;

    /* With no gates, corrections are tracked instead of applied. */
    const barejax_correction_t *gates;
    uint32_t gate_count;

    barejax_ticks_t deadline; /* from a round's arrival to the end of its correction; 0 for none */
    uint32_t max_overruns;    /* one more than this in a shot ends it with QPU_LATE */
} barejax_loop_t;

/* Start it at zero. It adds up over shots. */
typedef struct barejax_loop_statistics {
    uint64_t rounds, overruns;
    barejax_ticks_t total_latency, worst_latency;
} barejax_loop_statistics_t;

/* Run one shot, up to and including the final readout of the data qubits. The step's state must be fresh.
 * `outcome` gets the corrected logical qubits, one a bit. A round that comes twice gives QPU_STALE, and one that
 * never came gives QPU_OVERFLOW. */
int32_t barejax_loop_run(const barejax_loop_t *loop, barejax_loop_statistics_t *statistics, uint32_t *outcome);

barejax_ticks_t barejax_loop_mean_latency(const barejax_loop_statistics_t *statistics);

/* For drivers: the code for a round that came in place of the one that is `due`. */
static inline int32_t barejax_loop_wrong_round(uint32_t round, uint32_t due) {
    return (int32_t)(round - due) < 0 ? BAREJAX_ERR_QPU_STALE : BAREJAX_ERR_QPU_OVERFLOW;
}

/* For drivers: keep the worst latency, and hold the round to the deadline. `overruns` are those of this shot. */
static inline int32_t barejax_loop_judge(const barejax_loop_t *loop, barejax_loop_statistics_t *statistics,
                                         barejax_ticks_t latency, uint32_t *overruns) {
    if (latency > statistics->worst_latency) statistics->worst_latency = latency;
    if (!loop->deadline || latency <= loop->deadline) return 0;
    statistics->overruns++;
    return (*overruns)++ == loop->max_overruns ? BAREJAX_ERR_QPU_LATE : 0;
}

#ifdef __cplusplus
}
#endif
#endif
