/* The loop over the FIFO driver, whose syndrome registers follow a script. main() returns the first failing case. */
#include <stdint.h>

static uint32_t model_read(uint32_t index);
static void model_write(uint32_t index, uint32_t value);
#define BAREJAX_FIFO_READ(base, index) ((void)(base), model_read(index))
#define BAREJAX_FIFO_WRITE(base, index, value) ((void)(base), model_write(index, value))
#include "barejax_qpu_fifo.h"
#include "barejax_qpu_loop.h"
#include "fifo_driver.inc.h"

#define ROUND 0x80000001u
#define FINAL 0xa0000001u

typedef struct { uint32_t head, round, bits, age; } round_t;
static const round_t *next, *current;
static uint32_t clock, gates_sent, identity = 0x42510001;

static uint32_t model_read(uint32_t index) {
    switch (index * 4) {
    case 0x00: return identity;
    case 0x04: return 17;
    case 0x08: return next && next->head == 0x40000000 ? 0x200 : 0;
    case 0x20: return clock += !next->head;
    case 0x28: return next->head >> 31 ? (current = next++)->head : next->head;
    case 0x2c: return current->round;
    case 0x30: return clock - current->age;
    case 0x38: return current->bits;
    default: return 0;
    }
}

static void model_write(uint32_t index, uint32_t value) { gates_sent += index * 4 == 0x10 && value == 7; /* X on 7 */ }

static int32_t echo(void *context, const barejax_syndrome_t *syndrome, uint32_t *correction) {
    (void)context;
    *correction = syndrome->bits[0];
    return syndrome->bits[0] == 99 ? -3 : 0;
}

static const struct { round_t script[5]; int32_t status; } CASES[] = {
    {{{ROUND, 0, 3, 10}, {ROUND, 1, 4, 60}, {FINAL, 2, 5, 20}}, 0},
    {{{ROUND, 0, 0, 0}}, BAREJAX_ERR_QPU_TIMEOUT},
    {{{ROUND, 0, 0, 0}, {ROUND, 0, 0, 0}}, BAREJAX_ERR_QPU_STALE},
    {{{ROUND, 0, 0, 0}, {ROUND, 2, 0, 0}}, BAREJAX_ERR_QPU_OVERFLOW},
    {{{ROUND, 0, 0, 0}, {0x40000000, 0, 0, 0}}, BAREJAX_ERR_QPU_OVERFLOW},
    {{{ROUND + 1, 0, 0, 0}}, BAREJAX_ERR_QPU_OVERFLOW},
    {{{ROUND, 0, 0, 51}, {ROUND, 1, 0, 50}, {ROUND, 2, 0, 51}}, BAREJAX_ERR_QPU_LATE},
    {{{ROUND, 0, 99, 0}}, -3},
};

int main(void) {
    static const barejax_correction_t flip = {1, {BAREJAX_GATE_X, 7, 0, 0}};
    barejax_qpu_t qpu;
    uint32_t bits, outcome;
    barejax_loop_t loop = {&qpu, 17, echo, 0, &bits, 1, &flip, 1, 50, 1};
    if (barejax_fifo_init(&qpu, 0, 1000)) return 100;
    for (uint32_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        barejax_loop_statistics_t seen = {0};
        next = CASES[i].script, clock = 1000;
        if (barejax_loop_run(&loop, &seen, &outcome) != CASES[i].status) return 1 + (int)i;

        /* Bit 0 is applied once, and tracked in the final round. The others are always tracked. */
        if (i == 0 && (gates_sent != 1 || outcome != (2 ^ 4 ^ 5))) return 101;
        if (i == 0 && (seen.rounds != 3 || seen.overruns != 1 || seen.worst_latency != 60)) return 102;
        if (i == 0 && barejax_loop_mean_latency(&seen) != 30) return 103;
    }
    /* Without gates, the driver runs the rounds itself. */
    loop.gate_count = 0;
    for (uint32_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        barejax_loop_statistics_t seen = {0};
        next = CASES[i].script, clock = 1000;
        if (barejax_loop_run(&loop, &seen, &outcome) != CASES[i].status) return 51 + (int)i;
        if (i == 0 && (outcome != (3 ^ 4 ^ 5) || barejax_loop_mean_latency(&seen) != 30)) return 105;
        if (i == 0 && (seen.rounds != 3 || seen.overruns != 1 || seen.worst_latency != 60)) return 106;
    }
    identity = 0x42510002;
    return barejax_fifo_init(&qpu, 0, 1000) == BAREJAX_ERR_QPU_IO ? 0 : 104;
}
