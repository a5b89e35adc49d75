#include "barejax_qpu_loop.h"

static int32_t apply(const barejax_loop_t *loop, uint32_t correction) {
    for (uint32_t i = 0; i < loop->gate_count; i++) {
        int32_t status = correction & loop->gates[i].mask ? loop->qpu->gate(loop->qpu, &loop->gates[i].gate) : 0;
        if (status < 0) return status;
    }
    return 0;
}

static int32_t run_rounds(const barejax_loop_t *loop, barejax_loop_statistics_t *statistics, uint32_t *outcome) {
    const barejax_qpu_t *qpu = loop->qpu;
    barejax_syndrome_t syndrome = {.bits = loop->bits, .words = loop->words};
    uint32_t applicable = 0, frame = 0, overruns = 0;
    int32_t status;
    for (uint32_t i = 0; i < loop->gate_count; i++) applicable |= loop->gates[i].mask;

    for (uint32_t round = 0; !syndrome.final; round++) {
        uint32_t correction = 0;
        if ((status = qpu->read_syndrome(qpu, &syndrome, qpu->timeout)) < 0) return status;
        if (syndrome.round != round) return barejax_loop_wrong_round(syndrome.round, round);
        if ((status = loop->step(loop->context, &syndrome, &correction)) < 0) return status;

        /* After the readout there are no qubits left to correct. */
        uint32_t applied = syndrome.final ? 0 : correction & applicable;
        if (applied && (status = apply(loop, applied)) < 0) return status;
        frame ^= correction ^ applied;

        barejax_ticks_t latency = qpu->now(qpu) - syndrome.time;
        statistics->rounds++;
        statistics->total_latency += latency;
        if ((status = barejax_loop_judge(loop, statistics, latency, &overruns)) < 0) return status;
    }
    *outcome = frame;
    return 0;
}

int32_t barejax_loop_run(const barejax_loop_t *loop, barejax_loop_statistics_t *statistics, uint32_t *outcome) {
    const barejax_qpu_t *qpu = loop->qpu;
    if (!qpu->read_syndrome || !qpu->now) return BAREJAX_ERR_QPU_UNSUPPORTED;
    int32_t status = qpu->begin(qpu, loop->qubits);
    if (status < 0) return status;
    int is_simple = qpu->run_loop && loop->words == 1 && !loop->gate_count;
    status = is_simple ? qpu->run_loop(qpu, loop, statistics, outcome) : run_rounds(loop, statistics, outcome);
    return status < 0 ? status : qpu->end ? qpu->end(qpu) : 0;
}

barejax_ticks_t barejax_loop_mean_latency(const barejax_loop_statistics_t *statistics) {
    return statistics->rounds ? (statistics->total_latency + statistics->rounds / 2) / statistics->rounds : 0;
}
