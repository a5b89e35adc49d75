#include "barejax_qpu_recorder.h"

#define INNER(qpu) (((barejax_recorder_t *)(qpu)->context)->inner)

static const struct { uint8_t kind; const char *name, *definition; } GATES[] = {
    {BAREJAX_GATE_X, "x", 0},       {BAREJAX_GATE_Y, "y", 0},       {BAREJAX_GATE_Z, "z", 0},
    {BAREJAX_GATE_H, "h", 0},       {BAREJAX_GATE_S, "s", 0},       {BAREJAX_GATE_SDG, "sdg", 0},
    {BAREJAX_GATE_T, "t", 0},       {BAREJAX_GATE_TDG, "tdg", 0},   {BAREJAX_GATE_SX, "sx", 0},
    {BAREJAX_GATE_CNOT, "cx", 0},   {BAREJAX_GATE_CZ, "cz", 0},     {BAREJAX_GATE_SWAP, "swap", 0},
    {BAREJAX_GATE_RX, "rx", 0},     {BAREJAX_GATE_RY, "ry", 0},     {BAREJAX_GATE_RZ, "rz", 0},
    {BAREJAX_GATE_PHASE, "p", 0},   {BAREJAX_GATE_DELAY, "delay", 0},
    {BAREJAX_GATE_RXX, "rxx", "gate rxx(theta) a, b { cx a, b; rx(theta) a; cx a, b; }\n"},
    {BAREJAX_GATE_RZZ, "rzz", "gate rzz(theta) a, b { cx a, b; rz(theta) b; cx a, b; }\n"},
};

static void put(barejax_recorder_t *recorder, char character) {
    recorder->line[recorder->length++] = character;
    if (character == '\n' || recorder->length == sizeof recorder->line) {
        recorder->write(recorder->write_context, recorder->line, recorder->length);
        recorder->length = 0;
    }
}

static void put_number(barejax_recorder_t *recorder, uint32_t number, uint32_t least_digits) {
    char digits[10];
    uint32_t count = 0;
    for (; number || count < least_digits; number /= 10) digits[count++] = (char)('0' + number % 10);
    while (count) put(recorder, digits[--count]);
}

/* Each % in the text stands for the number. */
static void put_text(barejax_recorder_t *recorder, const char *text, uint32_t number) {
    for (; *text; text++) {
        if (*text == '%') put_number(recorder, number, 1);
        else put(recorder, *text);
    }
}

/* Nine decimal places, with integers alone. From 2^24 up, a float is an integer times a power of two. */
static void put_float(barejax_recorder_t *recorder, float value) {
    union { float value; uint32_t bits; } word = {value};
    uint32_t mantissa = (word.bits & 0x7fffff) | 0x800000;
    int32_t shift = 150 - (int32_t)(word.bits >> 23 & 0xff);
    if (word.bits >> 31) put(recorder, '-');
    if (shift < 0) {
        put_text(recorder, "%.0*2.0**", mantissa);
        put_number(recorder, (uint32_t)-shift, 1);
        return;
    }
    uint64_t billionths = shift > 60 ? 0 : (((uint64_t)mantissa * 2000000000u >> shift) + 1) >> 1;
    put_text(recorder, "%.", (uint32_t)(billionths / 1000000000u));
    put_number(recorder, (uint32_t)(billionths % 1000000000u), 9);
}

static int32_t recorder_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    int32_t status = INNER(qpu)->begin(INNER(qpu), qubits);
    if (!status) put_text(qpu->context, "reset q;\n", 0);
    return status;
}

static int32_t recorder_gate(const barejax_qpu_t *qpu, const barejax_gate_t *gate) {
    barejax_recorder_t *recorder = qpu->context;
    uint32_t i = 0;
    while (GATES[i].kind != gate->kind)
        if (++i == sizeof GATES / sizeof *GATES) return BAREJAX_ERR_QPU_UNSUPPORTED;
    int32_t status = recorder->inner->gate(recorder->inner, gate);
    if (status) return status;
    if (GATES[i].definition && !(recorder->defined >> i & 1)) put_text(recorder, GATES[i].definition, 0);
    recorder->defined |= 1u << i;
    put_text(recorder, GATES[i].name, 0);
    if (gate->kind & BAREJAX_GATE_HAS_ANGLE) {
        int is_delay = gate->kind == BAREJAX_GATE_DELAY;
        put(recorder, is_delay ? '[' : '(');
        put_float(recorder, gate->angle);
        put_text(recorder, is_delay ? "us]" : ")", 0);
    }
    put_text(recorder, " q[%]", gate->first);
    put_text(recorder, gate->kind & BAREJAX_GATE_HAS_SECOND ? ", q[%];\n" : ";\n", gate->second);
    return 0;
}

static int32_t recorder_measure(const barejax_qpu_t *qpu, uint32_t qubit) {
    int32_t status = INNER(qpu)->measure(INNER(qpu), qubit);
    if (!status) put_text(qpu->context, "c[%] = measure q[%];\n", qubit);
    return status;
}

static int32_t recorder_read(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout) {
    int32_t bit = INNER(qpu)->read(INNER(qpu), qubit, timeout);
    if (bit >= 0) put_text(qpu->context, bit ? "// c[%] is 1\n" : "// c[%] is 0\n", qubit);
    return bit;
}

static int32_t recorder_collapse(const barejax_qpu_t *qpu, uint32_t qubit, uint32_t outcome) {
    int32_t status = INNER(qpu)->collapse(INNER(qpu), qubit, outcome);
    if (status) return status;
    put_text(qpu->context, "c[%] = measure q[%];\n", qubit);
    put_text(qpu->context, outcome ? "// c[%] is 1\n" : "// c[%] is 0\n", qubit);
    return 0;
}

static int32_t recorder_set(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, const float *value) {
    int32_t status = INNER(qpu)->set_calibration(INNER(qpu), key, qubit, value);
    if (status) return status;
    put_text(qpu->context, "// calibration % of ", key);
    put_text(qpu->context, "q[%] is ", qubit);
    put_float(qpu->context, *value);
    put(qpu->context, '\n');
    return 0;
}

static int32_t recorder_end(const barejax_qpu_t *qpu) { return INNER(qpu)->end(INNER(qpu)); }

static barejax_ticks_t recorder_now(const barejax_qpu_t *qpu) { return INNER(qpu)->now(INNER(qpu)); }

static int32_t recorder_get(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, float *value) {
    return INNER(qpu)->get_calibration(INNER(qpu), key, qubit, value);
}

static int32_t recorder_read_syndrome(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, barejax_ticks_t timeout) {
    return INNER(qpu)->read_syndrome(INNER(qpu), syndrome, timeout);
}

static int32_t recorder_expectation(const barejax_qpu_t *qpu, uint32_t x, uint32_t z, float *value) {
    return INNER(qpu)->expectation(INNER(qpu), x, z, value);
}

static int32_t recorder_probabilities(const barejax_qpu_t *qpu, const uint32_t *qubits, uint32_t count, float *values) {
    return INNER(qpu)->probabilities(INNER(qpu), qubits, count, values);
}

static int32_t recorder_amplitudes(const barejax_qpu_t *qpu, float *values) {
    return INNER(qpu)->amplitudes(INNER(qpu), values);
}

static int32_t recorder_random(const barejax_qpu_t *qpu) { return INNER(qpu)->random(INNER(qpu)); }

int32_t barejax_recorder_init(barejax_recorder_t *recorder, const barejax_qpu_t *inner, barejax_write_t write, void *context) {
    *recorder = (barejax_recorder_t){
        /* There is no `replay`, so that every shot's gates are seen. */
        .qpu = {
            .timeout = inner->timeout,
            .context = recorder,
            .qubits = inner->qubits,
            .begin = recorder_begin,
            .gate = recorder_gate,
            .measure = recorder_measure,
            .read = recorder_read,
            .end = inner->end ? recorder_end : 0,
            .now = inner->now ? recorder_now : 0,
            .get_calibration = inner->get_calibration ? recorder_get : 0,
            .set_calibration = inner->set_calibration ? recorder_set : 0,
            .read_syndrome = inner->read_syndrome ? recorder_read_syndrome : 0,
            .expectation = inner->expectation ? recorder_expectation : 0,
            .probabilities = inner->probabilities ? recorder_probabilities : 0,
            .collapse = inner->collapse ? recorder_collapse : 0,
            .amplitudes = inner->amplitudes ? recorder_amplitudes : 0,
            .random = inner->random ? recorder_random : 0,
        },
        .inner = inner,
        .write = write,
        .write_context = context,
    };
    put_text(recorder, "OPENQASM 3.0;\ninclude \"stdgates.inc\";\nqubit[%] q;\nbit[%] c;\n", inner->qubits);
    return 0;
}
