/* How a program that is compiled to C reaches the QPU's table. An archive has the same functions inlined. */
#if defined(__GNUC__)
#define BAREJAX_CALL __attribute__((unused)) static inline int32_t
#else
#define BAREJAX_CALL static inline int32_t
#endif
#define BAREJAX_QPU ((const barejax_qpu_t *)qpu)
#define BAREJAX_OPTIONAL(name, ...) \
    (BAREJAX_QPU->name ? BAREJAX_QPU->name(qpu, __VA_ARGS__) : BAREJAX_ERR_QPU_UNSUPPORTED)

BAREJAX_CALL barejax_qpu_call_status(const void *qpu, int32_t status) { return (void)qpu, status; }
BAREJAX_CALL barejax_qpu_call_begin(const void *qpu, uint32_t qubits) { return BAREJAX_QPU->begin(qpu, qubits); }
BAREJAX_CALL barejax_qpu_call_measure(const void *qpu, uint32_t qubit) { return BAREJAX_QPU->measure(qpu, qubit); }
BAREJAX_CALL barejax_qpu_call_end(const void *qpu) { return BAREJAX_QPU->end ? BAREJAX_QPU->end(qpu) : 0; }
BAREJAX_CALL barejax_qpu_call_replay(const void *qpu) { return BAREJAX_QPU->replay ? BAREJAX_QPU->replay(qpu) : 0; }

BAREJAX_CALL barejax_qpu_call_gate(const void *qpu, uint32_t kind, uint32_t wires, float angle) {
    barejax_gate_t gate = {kind, (uint16_t)wires, (uint16_t)(wires >> 16), angle};
    return BAREJAX_QPU->gate(qpu, &gate);
}
BAREJAX_CALL barejax_qpu_call_read(const void *qpu, uint32_t qubit) {
    return BAREJAX_QPU->read(qpu, qubit, BAREJAX_QPU->timeout);
}
BAREJAX_CALL barejax_qpu_call_get_calibration(const void *qpu, uint32_t key, uint32_t qubit, void *value) {
    return BAREJAX_OPTIONAL(get_calibration, key, qubit, value);
}
BAREJAX_CALL barejax_qpu_call_set_calibration(const void *qpu, uint32_t key, uint32_t qubit, float value) {
    return BAREJAX_OPTIONAL(set_calibration, key, qubit, &value);
}
BAREJAX_CALL barejax_qpu_call_expectation(const void *qpu, uint32_t x, uint32_t z, void *value) {
    return BAREJAX_OPTIONAL(expectation, x, z, value);
}
BAREJAX_CALL barejax_qpu_call_probabilities(const void *qpu, const void *qubits, uint32_t count, void *values) {
    return BAREJAX_OPTIONAL(probabilities, qubits, count, values);
}
BAREJAX_CALL barejax_qpu_call_amplitudes(const void *qpu, void *values) { return BAREJAX_OPTIONAL(amplitudes, values); }
BAREJAX_CALL barejax_qpu_call_random(const void *qpu) {
    return BAREJAX_QPU->random ? BAREJAX_QPU->random(qpu) : BAREJAX_ERR_QPU_UNSUPPORTED;
}
BAREJAX_CALL barejax_qpu_call_collapse(const void *qpu, uint32_t qubit, uint32_t outcome) {
    return BAREJAX_OPTIONAL(collapse, qubit, outcome);
}
