/* The QIR adapter in front of a QIR runtime that is made from the simulator. */
#include <stdbool.h>

#include "barejax_qpu_qir.h"
#include "barejax_qpu_simulator.h"

static barejax_simulator_t simulator;
static bool results[4], is_initialised; /* until then, gates do nothing */

void __quantum__rt__initialize(void *unused) { is_initialised = !unused; }

static void apply(uint32_t kind, void *first, void *second, double angle) {
    barejax_gate_t gate = {kind, (uint16_t)(uintptr_t)first, (uint16_t)(uintptr_t)second, (float)angle};
    if (is_initialised) simulator.qpu.gate(&simulator.qpu, &gate);
}

static bool measure(void *qubit) {
    simulator.qpu.measure(&simulator.qpu, (uint32_t)(uintptr_t)qubit);
    return simulator.qpu.read(&simulator.qpu, (uint32_t)(uintptr_t)qubit, 0);
}

#define PLAIN(name, kind) void __quantum__qis__##name(void *q) { apply(BAREJAX_GATE_##kind, q, 0, 0); }
#define TURN(name, kind) void __quantum__qis__##name(double angle, void *q) { apply(BAREJAX_GATE_##kind, q, 0, angle); }
#define PAIR(name, kind) void __quantum__qis__##name(void *a, void *b) { apply(BAREJAX_GATE_##kind, a, b, 0); }
PLAIN(x__body, X) PLAIN(y__body, Y) PLAIN(z__body, Z) PLAIN(h__body, H)
PLAIN(s__body, S) PLAIN(s__adj, SDG) PLAIN(t__body, T) PLAIN(t__adj, TDG)
TURN(rx__body, RX) TURN(ry__body, RY) TURN(rz__body, RZ) PAIR(cnot__body, CNOT) PAIR(cz__body, CZ)

void __quantum__qis__mz__body(void *qubit, void *result) { results[(uintptr_t)result] = measure(qubit); }
void __quantum__qis__reset__body(void *qubit) { if (measure(qubit)) __quantum__qis__x__body(qubit); }
bool __quantum__rt__read_result(void *result) { return results[(uintptr_t)result]; }

const barejax_qpu_t *barejax_qpu_open(uint32_t seed) {
    static int32_t state[BAREJAX_SIMULATOR_WORDS(4)];
    static barejax_qpu_t qir;
    barejax_simulator_init(&simulator, state, 4, seed);
    barejax_qir_init(&qir, 4);
    return &qir;
}
