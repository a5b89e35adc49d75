/* The FIFO driver in front of a model of the documented register map, with the simulator behind it.
 * FAULT picks a way for the model to go wrong at its third measurement. */
#include "barejax_qpu_simulator.h"

static uint32_t model_read(uint32_t index);
static void model_write(uint32_t index, uint32_t value);
#define BAREJAX_FIFO_READ(base, index) ((void)(base), model_read(index))
#define BAREJAX_FIFO_WRITE(base, index, value) ((void)(base), model_write(index, value))
#include "fifo_driver.inc.h"

enum { NONE, SILENT, DEAD_CLOCK, ALWAYS_FULL, LATE, OVERFLOW, WRONG_QUBIT };

static barejax_simulator_t simulator;
static struct {
    uint32_t results[16], head, tail, faults, argument, value, measurements, polls;
    uint64_t time;
} model;

static int is_broken(int fault) { return FAULT == fault && model.measurements >= 3; }

static uint32_t model_read(uint32_t index) {
    if (!is_broken(DEAD_CLOCK)) model.time += 10;
    switch (index * 4) {
    case 0x00: return 0x42510001;
    case 0x04: return 4;
    case 0x08: return model.faults | (is_broken(ALWAYS_FULL) || ++model.polls % 5 == 0);
    case 0x18:
        if (model.faults) return 0x40000000;
        if (model.head == model.tail || is_broken(SILENT) || is_broken(DEAD_CLOCK) || ++model.polls % 3) return 0;
        return model.results[model.head++ % 16];
    case 0x1c: return model.value;
    case 0x20: return (uint32_t)model.time;
    case 0x24: return (uint32_t)(model.time >> 32);
    default: return 0;
    }
}

static void model_write(uint32_t index, uint32_t value) {
    const barejax_qpu_t *qpu = &simulator.qpu;
    if (index * 4 == 0x0c) model.head = model.tail = model.faults = 0;
    if (index * 4 == 0x14) model.argument = value;
    if (index * 4 != 0x10) return;

    uint32_t opcode = value >> 24, second = value >> 12 & 0xfff, first = value & 0xfff;
    word_t argument = {.bits = model.argument};
    barejax_gate_t gate = {opcode, (uint16_t)first, (uint16_t)second, argument.value};
    int32_t status = 0;
    if (opcode < 0x40) status = qpu->gate(qpu, &gate);
    if (opcode == 0x40) status = qpu->begin(qpu, first);
    if (opcode == 0x41) {
        model.measurements++;
        qpu->measure(qpu, first);
        status = qpu->read(qpu, first, 0);
    }
    if (opcode == 0x43) status = qpu->get_calibration(qpu, second, first, &argument.value), model.value = argument.bits;
    if (opcode == 0x44) status = qpu->set_calibration(qpu, second, first, &argument.value);
    if (status < 0) model.faults |= status == BAREJAX_ERR_QPU_WIRE ? 0x400 : 0x800;
    model.faults |= (is_broken(LATE) ? 0x100 : 0) | (is_broken(OVERFLOW) ? 0x200 : 0);
    if (opcode == 0x41 || opcode >= 0x43)
        model.results[model.tail++ % 16] = 0x80000000 | (first + is_broken(WRONG_QUBIT)) << 1 | (status == 1);
}

const barejax_qpu_t *barejax_qpu_open(uint32_t seed) {
    static int32_t state[BAREJAX_SIMULATOR_WORDS(4)];
    static barejax_qpu_t fifo;
    barejax_simulator_init(&simulator, state, 4, seed);
    model.measurements = 0;
    model.time = 0xffffff00; /* so that the low half wraps early on */
    barejax_fifo_init(&fifo, 0, 100000);
    return &fifo;
}
