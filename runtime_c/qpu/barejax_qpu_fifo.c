/* Reading a result and sending a gate are the path of feed-forward, so all waiting is kept out of line. */
#include "barejax_qpu_fifo.h"

#include "barejax_qpu_loop.h"

/* Define both to reach the registers over another bus, or to put a model in their place. */
#ifndef BAREJAX_FIFO_READ
#define BAREJAX_FIFO_READ(base, index) (((volatile uint32_t *)(base))[index])
#define BAREJAX_FIFO_WRITE(base, index, value) (((volatile uint32_t *)(base))[index] = (value))
#endif
#define GET(name) BAREJAX_FIFO_READ(qpu->context, BAREJAX_FIFO_##name)
#define PUT(name, value) BAREJAX_FIFO_WRITE(qpu->context, BAREJAX_FIFO_##name, value)
#define FAULTS (BAREJAX_FIFO_LATE | BAREJAX_FIFO_OVERFLOW | BAREJAX_FIFO_WIRE | BAREJAX_FIFO_UNSUPPORTED)

typedef union { float value; uint32_t bits; } word_t;

static barejax_ticks_t fifo_now(const barejax_qpu_t *qpu) {
    uint32_t low = GET(TIME_LOW); /* latches the high half */
    return (barejax_ticks_t)GET(TIME_HIGH) << 32 | low;
}

static int32_t fault_code(uint32_t status) {
    if (status & BAREJAX_FIFO_LATE) return BAREJAX_ERR_QPU_LATE;
    if (status & BAREJAX_FIFO_OVERFLOW) return BAREJAX_ERR_QPU_OVERFLOW;
    if (status & BAREJAX_FIFO_WIRE) return BAREJAX_ERR_QPU_WIRE;
    return status & BAREJAX_FIFO_UNSUPPORTED ? BAREJAX_ERR_QPU_UNSUPPORTED : BAREJAX_ERR_QPU_IO;
}

static int32_t wait_until_clear(const barejax_qpu_t *qpu, uint32_t flag) {
    barejax_ticks_t start = fifo_now(qpu);
    barejax_wait_t wait = {start, start, 0};
    for (;;) {
        uint32_t status = GET(STATUS);
        if (status & FAULTS) return fault_code(status);
        if (!(status & flag)) return 0;
        if (barejax_wait_is_over(&wait, fifo_now(qpu), qpu->timeout)) return BAREJAX_ERR_QPU_TIMEOUT;
    }
}

__attribute__((noinline)) static int32_t send_when_ready(const barejax_qpu_t *qpu, uint32_t command, uint32_t argument) {
    int32_t status = wait_until_clear(qpu, BAREJAX_FIFO_FULL);
    if (status) return status;
    PUT(ARGUMENT, argument);
    PUT(COMMAND, command);
    return 0;
}

static inline int32_t send(const barejax_qpu_t *qpu, uint32_t command, uint32_t argument) {
    void *base = qpu->context;
    if (BAREJAX_FIFO_READ(base, BAREJAX_FIFO_STATUS) & BAREJAX_FIFO_FULL) return send_when_ready(qpu, command, argument);
    BAREJAX_FIFO_WRITE(base, BAREJAX_FIFO_ARGUMENT, argument);
    BAREJAX_FIFO_WRITE(base, BAREJAX_FIFO_COMMAND, command);
    return 0;
}

/* A program's qubits are below the count that `begin` checked, and the hardware checks the rest. */
static int32_t fifo_gate(const barejax_qpu_t *qpu, const barejax_gate_t *gate) {
    return send(qpu, gate->kind << 24 | (uint32_t)gate->second << 12 | gate->first, (word_t){gate->angle}.bits);
}

static int32_t fifo_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    if (qubits > qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    PUT(CLEAR, 1);
    return send(qpu, BAREJAX_FIFO_BEGIN << 24 | qubits, 0);
}

static int32_t fifo_measure(const barejax_qpu_t *qpu, uint32_t qubit) {
    return qubit < qpu->qubits ? send(qpu, BAREJAX_FIFO_MEASURE << 24 | qubit, 0) : BAREJAX_ERR_QPU_WIRE;
}

static int32_t fifo_end(const barejax_qpu_t *qpu) {
    int32_t status = send(qpu, BAREJAX_FIFO_END << 24, 0);
    return status ? status : wait_until_clear(qpu, BAREJAX_FIFO_BUSY);
}

/* After a poll that found no usable word: the reason to stop, or 0. A standstill of UINT32_MAX marks the first. */
__attribute__((noinline)) static int32_t keep_waiting(const barejax_qpu_t *qpu, uint32_t word, barejax_wait_t *wait,
                                                      const barejax_ticks_t *timeout) {
    if (word & BAREJAX_FIFO_FAULT) return fault_code(GET(STATUS));
    if (word & BAREJAX_FIFO_VALID) return BAREJAX_ERR_QPU_STALE;
    barejax_ticks_t now = fifo_now(qpu);
    if (wait->standstill == UINT32_MAX) *wait = (barejax_wait_t){now, now, 0};
    return barejax_wait_is_over(wait, now, *timeout) ? BAREJAX_ERR_QPU_TIMEOUT : 0;
}

static int32_t fifo_read(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout) {
    uint32_t expected = BAREJAX_FIFO_VALID | qubit << 1;
    barejax_wait_t wait;
    wait.standstill = UINT32_MAX;
    for (;;) {
        uint32_t bit = GET(RESULT) ^ expected;
        if (bit <= 1) return (int32_t)bit;
        int32_t status = keep_waiting(qpu, bit ^ expected, &wait, &timeout);
        if (status) return status;
    }
}

/* Wait for a round, given what the first poll found. */
__attribute__((noinline)) static int32_t await_round(const barejax_qpu_t *qpu, uint32_t *head, barejax_ticks_t timeout) {
    barejax_wait_t wait;
    wait.standstill = UINT32_MAX;
    for (; (*head & (BAREJAX_FIFO_VALID | BAREJAX_FIFO_FAULT)) != BAREJAX_FIFO_VALID; *head = GET(SYNDROME)) {
        int32_t status = keep_waiting(qpu, *head, &wait, &timeout);
        if (status) return status;
    }
    return 0;
}

static int32_t take_round(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, uint32_t head) {
    uint32_t words = head & 0xffff, low = GET(STAMP_LOW);
    if (words > syndrome->words) return BAREJAX_ERR_QPU_OVERFLOW;
    syndrome->time = (barejax_ticks_t)GET(STAMP_HIGH) << 32 | low;
    syndrome->round = GET(ROUND);
    syndrome->final = (head & BAREJAX_FIFO_FINAL) != 0;
    for (uint32_t i = 0; i < syndrome->words; i++) syndrome->bits[i] = i < words ? GET(BITS) : 0;
    return 0;
}

static int32_t fifo_read_syndrome(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, barejax_ticks_t timeout) {
    uint32_t head = GET(SYNDROME);
    int32_t status = await_round(qpu, &head, timeout);
    return status ? status : take_round(qpu, syndrome, head);
}

#define PLAIN_ROUND (BAREJAX_FIFO_VALID | 1)
#define UNLIKELY(condition) __builtin_expect(condition, 0)

typedef struct {
    barejax_syndrome_t syndrome;
    uint32_t correction, overruns;
    uint32_t plain; /* PLAIN_ROUND, which is quicker to load than to build */
    uint32_t alarm; /* a latency up to this is neither a new worst nor an overrun */
    const barejax_loop_t *loop;
    barejax_loop_statistics_t *statistics;
} shot_t;

/* These stay in registers. */
typedef struct {
    uint64_t rounds;
    barejax_ticks_t latency;
    uint32_t frame;
} tally_t;

__attribute__((noinline)) static int32_t judge(shot_t *shot, uint32_t latency) {
    int32_t status = barejax_loop_judge(shot->loop, shot->statistics, latency, &shot->overruns);
    barejax_ticks_t worst = shot->statistics->worst_latency, deadline = shot->loop->deadline;
    barejax_ticks_t alarm = deadline && deadline < worst ? deadline : worst;
    shot->alarm = alarm > UINT32_MAX ? UINT32_MAX : (uint32_t)alarm;
    return status;
}

/* Decode the round that has been read, and time it by the clock's low half. */
__attribute__((always_inline)) static inline int32_t decode(shot_t *shot, const barejax_loop_t *loop, void *base,
                                                            tally_t *tally) {
    if (UNLIKELY(shot->syndrome.round != (uint32_t)tally->rounds))
        return barejax_loop_wrong_round(shot->syndrome.round, (uint32_t)tally->rounds);
    shot->correction = 0;
    int32_t status = loop->step(loop->context, &shot->syndrome, &shot->correction);
    if (UNLIKELY(status < 0)) return status;
    tally->frame ^= shot->correction;
    uint32_t latency = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_TIME_LOW) - (uint32_t)shot->syndrome.time;
    tally->latency += latency;
    tally->rounds++;
    return UNLIKELY(latency > shot->alarm) ? judge(shot, latency) : 0;
}

/* A round has about a microsecond, so the inner loop calls nothing but the step. */
static int32_t fifo_run_loop(const barejax_qpu_t *qpu, const barejax_loop_t *loop, barejax_loop_statistics_t *statistics,
                             uint32_t *outcome) {
    void *base = qpu->context;
    shot_t shot = {.syndrome = {.bits = loop->bits, .words = 1}, .plain = PLAIN_ROUND, .loop = loop, .statistics = statistics};
    tally_t tally = {0};
    int32_t status = judge(&shot, 0);
    do {
        uint32_t head = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_SYNDROME);
        if ((status = await_round(qpu, &head, qpu->timeout)) < 0) break;
        for (uint32_t next = head;; next = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_SYNDROME)) {
            if (UNLIKELY(next != shot.plain)) {
                head = next;
                break;
            }
            uint32_t low = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_STAMP_LOW);
            shot.syndrome.time = (barejax_ticks_t)BAREJAX_FIFO_READ(base, BAREJAX_FIFO_STAMP_HIGH) << 32 | low;
            *shot.syndrome.bits = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_BITS);
            shot.syndrome.round = BAREJAX_FIFO_READ(base, BAREJAX_FIFO_ROUND);
            if (UNLIKELY((status = decode(&shot, loop, base, &tally)) < 0)) goto done;
        }
        if (head & BAREJAX_FIFO_FAULT) status = fault_code(GET(STATUS));
        else if ((head & BAREJAX_FIFO_VALID) && !(status = take_round(qpu, &shot.syndrome, head)))
            status = decode(&shot, loop, base, &tally);
    } while (status >= 0 && !shot.syndrome.final);
done:
    statistics->rounds += tally.rounds;
    statistics->total_latency += tally.latency;
    if (status >= 0) *outcome = tally.frame;
    return status;
}

/* Both calibration commands are answered like a measurement of their qubit. */
static int32_t calibrate(const barejax_qpu_t *qpu, uint32_t opcode, uint32_t key, uint32_t qubit, uint32_t argument) {
    if (qubit >= qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    if (key > 0xfff) return BAREJAX_ERR_QPU_UNSUPPORTED;
    int32_t status = send(qpu, opcode << 24 | key << 12 | qubit, argument);
    if (!status) status = fifo_read(qpu, qubit, qpu->timeout);
    if (status >= 0) return 0;
    PUT(CLEAR, 1); /* no `begin` need come before the next attempt */
    return status;
}

static int32_t fifo_get(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, float *value) {
    int32_t status = calibrate(qpu, BAREJAX_FIFO_GET, key, qubit, 0);
    if (!status) *value = (word_t){.bits = GET(VALUE)}.value;
    return status;
}

static int32_t fifo_set(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, const float *value) {
    return calibrate(qpu, BAREJAX_FIFO_SET, key, qubit, (word_t){*value}.bits);
}

int32_t barejax_fifo_init(barejax_qpu_t *qpu, volatile uint32_t *registers, barejax_ticks_t timeout) {
    *qpu = (barejax_qpu_t){
        .timeout = timeout,
        .context = (void *)registers,
        .begin = fifo_begin,
        .gate = fifo_gate,
        .measure = fifo_measure,
        .read = fifo_read,
        .end = fifo_end,
        .now = fifo_now,
        .get_calibration = fifo_get,
        .set_calibration = fifo_set,
        .read_syndrome = fifo_read_syndrome,
        .run_loop = fifo_run_loop,
    };
    if (GET(ID) != BAREJAX_FIFO_MAGIC) return BAREJAX_ERR_QPU_IO;
    uint32_t qubits = GET(QUBITS);
    qpu->qubits = qubits < BAREJAX_FIFO_MAX_QUBITS ? qubits : BAREJAX_FIFO_MAX_QUBITS;
    PUT(CLEAR, 1);
    return 0;
}
