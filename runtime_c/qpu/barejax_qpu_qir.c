#include "barejax_qpu_qir.h"

#include <stdbool.h>

/* Older runtimes call it __quantum__qis__read_result__body. */
#ifndef BAREJAX_QIR_READ_RESULT
#define BAREJAX_QIR_READ_RESULT __quantum__rt__read_result
#endif
#define QIS(name) __quantum__qis__##name
#define ADDRESS(index) ((void *)(uintptr_t)(index))

/* Only instructions that are common to QIR runtimes: the other native gates are made from these. */
void QIS(x__body)(void *), QIS(y__body)(void *), QIS(z__body)(void *), QIS(h__body)(void *);
void QIS(s__body)(void *), QIS(s__adj)(void *), QIS(t__body)(void *), QIS(t__adj)(void *);
void QIS(rx__body)(double, void *), QIS(ry__body)(double, void *), QIS(rz__body)(double, void *);
void QIS(cnot__body)(void *, void *), QIS(cz__body)(void *, void *);
void QIS(reset__body)(void *), QIS(mz__body)(void *qubit, void *result);
bool BAREJAX_QIR_READ_RESULT(void *result);

/* The profiles have each shot begin with this call. It is weak, so that a runtime from before them still links. */
__attribute__((weak)) void __quantum__rt__initialize(void *);

static int32_t qir_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    if (qubits > qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    if (__quantum__rt__initialize) __quantum__rt__initialize(0);
    for (uint32_t qubit = 0; qubit < qubits; qubit++) QIS(reset__body)(ADDRESS(qubit));
    return 0;
}

static int32_t qir_gate(const barejax_qpu_t *qpu, const barejax_gate_t *gate) {
    void *a = ADDRESS(gate->first), *b = ADDRESS(gate->second);
    int32_t status = barejax_check_gate(gate, qpu->qubits);
    if (status) return status;
    switch (gate->kind) {
    case BAREJAX_GATE_X: QIS(x__body)(a); break;
    case BAREJAX_GATE_Y: QIS(y__body)(a); break;
    case BAREJAX_GATE_Z: QIS(z__body)(a); break;
    case BAREJAX_GATE_H: QIS(h__body)(a); break;
    case BAREJAX_GATE_S: QIS(s__body)(a); break;
    case BAREJAX_GATE_SDG: QIS(s__adj)(a); break;
    case BAREJAX_GATE_T: QIS(t__body)(a); break;
    case BAREJAX_GATE_TDG: QIS(t__adj)(a); break;
    case BAREJAX_GATE_SX: QIS(h__body)(a); QIS(s__body)(a); QIS(h__body)(a); break;
    case BAREJAX_GATE_CNOT: QIS(cnot__body)(a, b); break;
    case BAREJAX_GATE_CZ: QIS(cz__body)(a, b); break;
    case BAREJAX_GATE_SWAP: QIS(cnot__body)(a, b); QIS(cnot__body)(b, a); QIS(cnot__body)(a, b); break;
    case BAREJAX_GATE_RX: QIS(rx__body)(gate->angle, a); break;
    case BAREJAX_GATE_RY: QIS(ry__body)(gate->angle, a); break;
    case BAREJAX_GATE_RZ:
    case BAREJAX_GATE_PHASE: QIS(rz__body)(gate->angle, a); break;
    case BAREJAX_GATE_RXX: QIS(cnot__body)(a, b); QIS(rx__body)(gate->angle, a); QIS(cnot__body)(a, b); break;
    case BAREJAX_GATE_RZZ: QIS(cnot__body)(a, b); QIS(rz__body)(gate->angle, b); QIS(cnot__body)(a, b); break;
    default: return BAREJAX_ERR_QPU_UNSUPPORTED;
    }
    return 0;
}

static int32_t qir_measure(const barejax_qpu_t *qpu, uint32_t qubit) {
    if (qubit >= qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    QIS(mz__body)(ADDRESS(qubit), ADDRESS(qubit));
    return 0;
}

static int32_t qir_read(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout) {
    (void)timeout;
    return qubit < qpu->qubits ? BAREJAX_QIR_READ_RESULT(ADDRESS(qubit)) : BAREJAX_ERR_QPU_WIRE;
}

int32_t barejax_qir_init(barejax_qpu_t *qpu, uint32_t qubits) {
    *qpu = (barejax_qpu_t){.qubits = qubits, .begin = qir_begin, .gate = qir_gate, .measure = qir_measure, .read = qir_read};
    return 0;
}
