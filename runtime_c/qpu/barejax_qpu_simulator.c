/* Amplitudes have 30 bits of fraction, and qubit q is bit q of their index. */
#include "barejax_qpu_simulator.h"

#define ONE (1 << 30)
#define HALF_TURN 0x40000000u /* angles are counted in 2^32 parts of 4 pi, the period of a rotation */

typedef struct { int32_t re, im; } complex_t;
typedef union { float value; uint32_t bits; } word_t;

static complex_t *state_of(const barejax_simulator_t *sim) { return (complex_t *)sim->state; }
static int32_t rounded(int64_t product) { return (int32_t)((product + ONE / 2) >> 30); }
static int32_t multiply(int32_t a, int32_t b) { return rounded((int64_t)a * b); }
static uint64_t norm(complex_t a) { return (uint64_t)((int64_t)a.re * a.re + (int64_t)a.im * a.im); }

static uint32_t count_bits(uint32_t bits) {
    uint32_t count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}

/* a * i^power */
static complex_t turned(complex_t a, uint32_t power) {
    if (power & 1) a = (complex_t){-a.im, a.re};
    return power & 2 ? (complex_t){-a.re, -a.im} : a;
}

/* SplitMix64 */
static uint64_t next_random(barejax_simulator_t *sim) {
    uint64_t z = sim->random += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

static uint32_t fixed_angle(float radians) {
    uint32_t bits = (word_t){radians}.bits;
    int32_t shift = 158 - (int32_t)(bits >> 23 & 0xff);
    uint64_t scaled = (uint64_t)((bits & 0x7fffff) | 0x800000) * 87496355274u; /* 2^40 / (4 pi) */
    uint32_t angle = (uint32_t)(shift > 63 || shift < -31 ? 0 : shift < 0 ? scaled << -shift : scaled >> shift);
    return bits >> 31 ? -angle : angle;
}

/* The cosine and sine of half the angle, by Taylor series around the nearest right angle. */
static complex_t half_angle(uint32_t angle) {
    uint32_t quadrant = (angle + HALF_TURN / 2) >> 30;
    int32_t x = multiply((int32_t)(angle - (quadrant << 30)), 1686629713); /* pi / 2 */
    int32_t square = multiply(x, x), cosine = ONE, sine = ONE;
    for (int32_t n = 10; n > 0; n -= 2) {
        cosine = ONE - multiply(square, cosine) / (n * (n - 1));
        sine = ONE - multiply(square, sine) / (n * (n + 1));
    }
    return turned((complex_t){cosine, multiply(x, sine)}, quadrant);
}

static complex_t mixed(complex_t weights, complex_t own, complex_t other) {
    return (complex_t){rounded((int64_t)weights.re * own.re + (int64_t)weights.im * other.re),
                       rounded((int64_t)weights.re * own.im + (int64_t)weights.im * other.im)};
}

/* exp(-i angle P / 2), where the Pauli product P takes |j> to i^|x & z| (-1)^|j & z| |j ^ x>. */
static void rotate(barejax_simulator_t *sim, uint32_t x, uint32_t z, uint32_t angle) {
    complex_t *state = state_of(sim), weights = half_angle(angle);
    uint32_t power = 3 + count_bits(x & z);
    for (uint32_t i = 0, size = 1u << sim->active; i < size; i++) {
        uint32_t j = i ^ x;
        if (j < i) continue;
        complex_t a = state[i], b = state[j];
        state[i] = mixed(weights, a, turned(b, power + 2 * count_bits(j & z)));
        if (x) state[j] = mixed(weights, b, turned(a, power + 2 * count_bits(i & z)));
    }
}

/* The same times exp(i angle / 2), which is Y, S, T, SX or the phase gate. */
static void rotate_with_phase(barejax_simulator_t *sim, uint32_t x, uint32_t z, uint32_t angle) {
    rotate(sim, x, z, angle);
    sim->phase += angle;
}

/* Exchange each basis state i for which (i & mask) == value with i ^ flip. */
static void exchange(barejax_simulator_t *sim, uint32_t mask, uint32_t value, uint32_t flip) {
    complex_t *state = state_of(sim);
    for (uint32_t i = 0, size = 1u << sim->active; i < size; i++) {
        if ((i & mask) != value) continue;
        complex_t a = state[i];
        state[i] = state[i ^ flip];
        state[i ^ flip] = a;
    }
}

static void negate(barejax_simulator_t *sim, uint32_t mask) {
    complex_t *state = state_of(sim);
    for (uint32_t i = 0, size = 1u << sim->active; i < size; i++)
        if ((i & mask) == mask) state[i] = turned(state[i], 2);
}

static uint32_t square_root(uint64_t value) {
    uint32_t root = 0;
    for (uint32_t bit = 1u << 30; bit; bit >>= 1)
        if ((uint64_t)(root | bit) * (root | bit) <= value) root |= bit;
    return root;
}

/* Keep the basis states for which (i & mask) == value, and normalise them. */
static int32_t project(barejax_simulator_t *sim, uint32_t mask, uint32_t value) {
    complex_t *state = state_of(sim);
    uint32_t size = 1u << sim->active;
    uint64_t kept = 0;
    int32_t boost = 1;
    for (uint32_t i = 0; i < size; i++)
        if ((i & mask) == value) kept += norm(state[i]);
    if (!kept) return BAREJAX_ERR_QPU_UNSUPPORTED;
    for (; kept < (uint64_t)1 << 58; kept <<= 2) boost *= 2;
    int64_t scale = ((int64_t)1 << 60) / square_root(kept);
    for (uint32_t i = 0; i < size; i++) {
        complex_t a = (i & mask) == value ? state[i] : (complex_t){0, 0};
        state[i] = (complex_t){rounded(a.re * boost * scale), rounded(a.im * boost * scale)};
    }
    sim->can_replay = 0;
    return 0;
}

/* Measurements leave the state alone until something depends on it, so that a replay costs nothing. */
static barejax_simulator_t *settled(const barejax_qpu_t *qpu) {
    barejax_simulator_t *sim = qpu->context;
    if (sim->measured) project(sim, sim->measured, sim->drawn & sim->measured);
    sim->measured = 0;
    return sim;
}

/* The sum of four uniform numbers stands in for a normal one. */
static void drift(barejax_simulator_t *sim) {
    if (!((word_t){sim->drift}.bits | (word_t){sim->wander}.bits)) return;
    for (uint32_t qubit = 0; qubit < sim->qpu.qubits; qubit++) {
        uint64_t bits = next_random(sim);
        int32_t sum = -2 * 0xffff;
        for (int i = 0; i < 4; i++, bits >>= 16) sum += (int32_t)(bits & 0xffff);
        sim->frequency[qubit] += sim->drift + sim->wander * ((float)sum * (1.7320508f / 0x10000));
    }
}

static int32_t simulator_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    barejax_simulator_t *sim = qpu->context;
    if (qubits > qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    for (uint32_t i = 0; i < BAREJAX_SIMULATOR_WORDS(qubits); i++) sim->state[i] = 0;
    sim->state[0] = ONE;
    sim->active = qubits;
    sim->measured = sim->unread = sim->phase = 0;
    sim->can_replay = 1;
    drift(sim);
    return 0;
}

static int32_t simulator_replay(const barejax_qpu_t *qpu) {
    barejax_simulator_t *sim = qpu->context;
    if (!sim->can_replay) return 0;
    sim->measured = sim->unread = 0;
    drift(sim);
    return 1;
}

static int32_t simulator_gate(const barejax_qpu_t *qpu, const barejax_gate_t *gate) {
    barejax_simulator_t *sim = settled(qpu);
    int32_t status = barejax_check_gate(gate, sim->active);
    if (status) return status;
    uint32_t a = 1u << gate->first, b = gate->kind & BAREJAX_GATE_HAS_SECOND ? 1u << gate->second : 0;
    float radians = gate->angle;
    if (gate->kind == BAREJAX_GATE_RX || gate->kind == BAREJAX_GATE_RY)
        radians *= sim->drive_gain * sim->calibration[BAREJAX_CALIBRATION_AMPLITUDE][gate->first];
    if (gate->kind == BAREJAX_GATE_DELAY) {
        if (radians < 0) return BAREJAX_ERR_QPU_UNSUPPORTED;
        radians *= 6.2831853f * (sim->frequency[gate->first] - sim->calibration[BAREJAX_CALIBRATION_FREQUENCY][gate->first]);
        sim->can_replay = 0;
    }
    sim->ticks++;
    switch (gate->kind) {
    case BAREJAX_GATE_X: exchange(sim, a, 0, a); break;
    case BAREJAX_GATE_Y: rotate_with_phase(sim, a, a, HALF_TURN); break;
    case BAREJAX_GATE_Z: negate(sim, a); break;
    case BAREJAX_GATE_H: negate(sim, a); rotate(sim, a, a, HALF_TURN / 2); break;
    case BAREJAX_GATE_S: rotate_with_phase(sim, 0, a, HALF_TURN / 2); break;
    case BAREJAX_GATE_SDG: rotate_with_phase(sim, 0, a, -(HALF_TURN / 2)); break;
    case BAREJAX_GATE_T: rotate_with_phase(sim, 0, a, HALF_TURN / 4); break;
    case BAREJAX_GATE_TDG: rotate_with_phase(sim, 0, a, -(HALF_TURN / 4)); break;
    case BAREJAX_GATE_SX: rotate_with_phase(sim, a, 0, HALF_TURN / 2); break;
    case BAREJAX_GATE_CNOT: exchange(sim, a | b, a, b); break;
    case BAREJAX_GATE_CZ: negate(sim, a | b); break;
    case BAREJAX_GATE_SWAP: exchange(sim, a | b, a, a | b); break;
    case BAREJAX_GATE_RX:
    case BAREJAX_GATE_RXX: rotate(sim, a | b, 0, fixed_angle(radians)); break;
    case BAREJAX_GATE_RY: rotate(sim, a, a, fixed_angle(radians)); break;
    case BAREJAX_GATE_PHASE: rotate_with_phase(sim, 0, a, fixed_angle(radians)); break;
    case BAREJAX_GATE_RZ:
    case BAREJAX_GATE_DELAY:
    case BAREJAX_GATE_RZZ: rotate(sim, 0, a | b, fixed_angle(radians)); break;
    default: return BAREJAX_ERR_QPU_UNSUPPORTED;
    }
    return 0;
}

/* Rounding may leave the probabilities a little short of 1. A number that falls in the gap is drawn again. */
static uint32_t draw(barejax_simulator_t *sim) {
    const complex_t *state = state_of(sim);
    for (;;) {
        int64_t left = (int64_t)(next_random(sim) >> 4);
        for (uint32_t i = 0, size = 1u << sim->active; i < size; i++)
            if ((left -= (int64_t)norm(state[i])) < 0) return i;
    }
}

static int32_t simulator_measure(const barejax_qpu_t *qpu, uint32_t qubit) {
    barejax_simulator_t *sim = qpu->context;
    if (qubit >= sim->active) return BAREJAX_ERR_QPU_WIRE;
    uint32_t bit = 1u << qubit;
    if (sim->unread & bit) return BAREJAX_ERR_QPU_OVERFLOW;
    if (!sim->measured) sim->drawn = draw(sim);
    sim->measured |= bit;
    sim->unread |= bit;
    sim->results = (sim->results & ~bit) | (sim->drawn & bit);
    sim->ticks++;
    return 0;
}

static int32_t simulator_read(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout) {
    barejax_simulator_t *sim = qpu->context;
    (void)timeout;
    if (qubit >= sim->active) return BAREJAX_ERR_QPU_WIRE;
    if (!(sim->unread >> qubit & 1)) return BAREJAX_ERR_QPU_STALE;
    sim->unread ^= 1u << qubit;
    return (int32_t)(sim->results >> qubit & 1);
}

static barejax_ticks_t simulator_now(const barejax_qpu_t *qpu) { return ((barejax_simulator_t *)qpu->context)->ticks; }

static int32_t check_calibration(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit) {
    if (qubit >= qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    return key <= BAREJAX_CALIBRATION_FREQUENCY ? 0 : BAREJAX_ERR_QPU_UNSUPPORTED;
}

static int32_t simulator_get(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, float *value) {
    int32_t status = check_calibration(qpu, key, qubit);
    if (!status) *value = ((barejax_simulator_t *)qpu->context)->calibration[key][qubit];
    return status;
}

static int32_t simulator_set(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, const float *value) {
    barejax_simulator_t *sim = qpu->context;
    int32_t status = check_calibration(qpu, key, qubit);
    if (status) return status;
    if (((word_t){*value}.bits >> 23 & 0xff) == 0xff) return BAREJAX_ERR_QPU_UNSUPPORTED;
    sim->calibration[key][qubit] = *value;
    sim->can_replay = 0;
    return 0;
}

static int32_t simulator_expectation(const barejax_qpu_t *qpu, uint32_t x, uint32_t z, float *value) {
    barejax_simulator_t *sim = settled(qpu);
    const complex_t *state = state_of(sim);
    int64_t sum = 0;
    if ((x | z) >> sim->active) return BAREJAX_ERR_QPU_WIRE;
    for (uint32_t i = 0, size = 1u << sim->active; i < size; i++) {
        complex_t a = state[i ^ x], b = turned(state[i], count_bits(x & z) + 2 * count_bits(i & z));
        sum += (int64_t)a.re * b.re + (int64_t)a.im * b.im;
    }
    *value = (float)rounded(sum) * 0x1p-30f;
    return 0;
}

static int32_t simulator_probabilities(const barejax_qpu_t *qpu, const uint32_t *qubits, uint32_t count, float *values) {
    barejax_simulator_t *sim = settled(qpu);
    const complex_t *state = state_of(sim);
    uint32_t others = (1u << sim->active) - 1;
    for (uint32_t k = 0; k < count; k++) {
        if (qubits[k] >= sim->active || !(others >> qubits[k] & 1)) return BAREJAX_ERR_QPU_WIRE;
        others ^= 1u << qubits[k];
    }
    for (uint32_t outcome = 0; outcome < 1u << count; outcome++) {
        uint32_t fixed = 0, subset = 0;
        uint64_t sum = 0;
        for (uint32_t k = 0; k < count; k++) fixed |= (outcome >> (count - 1 - k) & 1) << qubits[k];
        do {
            sum += norm(state[fixed | subset]);
            subset = (subset - others) & others;
        } while (subset);
        values[outcome] = (float)(uint32_t)(sum >> 30) * 0x1p-30f + (float)(uint32_t)(sum & (ONE - 1)) * 0x1p-60f;
    }
    return 0;
}

static int32_t simulator_collapse(const barejax_qpu_t *qpu, uint32_t qubit, uint32_t outcome) {
    barejax_simulator_t *sim = settled(qpu);
    if (qubit >= sim->active) return BAREJAX_ERR_QPU_WIRE;
    return project(sim, 1u << qubit, (uint32_t)(outcome != 0) << qubit);
}

static int32_t simulator_amplitudes(const barejax_qpu_t *qpu, float *values) {
    barejax_simulator_t *sim = settled(qpu);
    complex_t phase = half_angle(sim->phase);
    for (uint32_t i = 0, size = 1u << sim->active; i < size; i++) {
        uint32_t reversed = 0;
        for (uint32_t qubit = 0; qubit < sim->active; qubit++) reversed = reversed << 1 | (i >> qubit & 1);
        complex_t a = mixed(phase, state_of(sim)[reversed], turned(state_of(sim)[reversed], 1));
        values[2 * i] = (float)a.re * 0x1p-30f;
        values[2 * i + 1] = (float)a.im * 0x1p-30f;
    }
    return 0;
}

static int32_t simulator_random(const barejax_qpu_t *qpu) { return (int32_t)(next_random(qpu->context) >> 33); }

int32_t barejax_simulator_init(barejax_simulator_t *sim, int32_t *state, uint32_t qubits, uint32_t seed) {
    if (qubits > BAREJAX_SIMULATOR_MAX_QUBITS) return BAREJAX_ERR_QPU_WIRE;
    *sim = (barejax_simulator_t){
        .qpu = {
            .context = sim,
            .qubits = qubits,
            .begin = simulator_begin,
            .gate = simulator_gate,
            .measure = simulator_measure,
            .read = simulator_read,
            .replay = simulator_replay,
            .now = simulator_now,
            .get_calibration = simulator_get,
            .set_calibration = simulator_set,
            .expectation = simulator_expectation,
            .probabilities = simulator_probabilities,
            .collapse = simulator_collapse,
            .amplitudes = simulator_amplitudes,
            .random = simulator_random,
        },
        .drive_gain = 1.0f,
        .state = state,
        .random = seed,
    };
    for (uint32_t qubit = 0; qubit < qubits; qubit++) sim->calibration[BAREJAX_CALIBRATION_AMPLITUDE][qubit] = 1.0f;
    return simulator_begin(&sim->qpu, qubits);
}
