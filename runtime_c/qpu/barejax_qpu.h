/* The interface between a compiled quantum program and a QPU. A driver fills in one barejax_qpu_t.
 *
 * Nothing here allocates: every buffer belongs to the caller. Functions return 0, or a negative code, which
 * NAME_run hands on to its own caller at once. No function may wait without a limit. */
#ifndef BAREJAX_QPU_H
#define BAREJAX_QPU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BAREJAX_QPU_VERSION 2

/* A program's header defines the same codes. */
#ifndef BAREJAX_ERR_QPU_TIMEOUT
#define BAREJAX_ERR_QPU_TIMEOUT (-16)     /* the QPU did not answer in time */
#define BAREJAX_ERR_QPU_LATE (-17)        /* a command or a correction missed its deadline */
#define BAREJAX_ERR_QPU_OVERFLOW (-18)    /* results were lost, because they came faster than they were read */
#define BAREJAX_ERR_QPU_STALE (-19)       /* a result does not belong to the measurement or round that is due */
#define BAREJAX_ERR_QPU_WIRE (-20)        /* a qubit is out of range, or named twice in one gate */
#define BAREJAX_ERR_QPU_UNSUPPORTED (-21) /* this QPU lacks the operation, or an angle is not finite */
#define BAREJAX_ERR_QPU_IO (-22)          /* the link to the QPU is broken */
#endif

/* Time on the QPU's own clock. It never wraps. */
typedef uint64_t barejax_ticks_t;

/* Two bits of a gate's kind say which fields it uses. The matrices are PennyLane's, up to a global phase. */
#define BAREJAX_GATE_HAS_SECOND 0x10
#define BAREJAX_GATE_HAS_ANGLE 0x20
enum barejax_gate_kind {
    BAREJAX_GATE_X = 0x00,
    BAREJAX_GATE_Y = 0x01,
    BAREJAX_GATE_Z = 0x02,
    BAREJAX_GATE_H = 0x03,
    BAREJAX_GATE_S = 0x04,
    BAREJAX_GATE_SDG = 0x05,
    BAREJAX_GATE_T = 0x06,
    BAREJAX_GATE_TDG = 0x07,
    BAREJAX_GATE_SX = 0x08,
    BAREJAX_GATE_CNOT = 0x10, /* the first qubit is the control */
    BAREJAX_GATE_CZ = 0x11,
    BAREJAX_GATE_SWAP = 0x12,
    BAREJAX_GATE_RX = 0x20,
    BAREJAX_GATE_RY = 0x21,
    BAREJAX_GATE_RZ = 0x22,
    BAREJAX_GATE_PHASE = 0x23,
    BAREJAX_GATE_DELAY = 0x24, /* the qubit idles, for `angle` microseconds */
    BAREJAX_GATE_RXX = 0x30,
    BAREJAX_GATE_RZZ = 0x31
};

/* Fields that the kind does not use are 0. */
typedef struct barejax_gate {
    uint32_t kind;
    uint16_t first, second;
    float angle; /* in radians */
} barejax_gate_t;

/* Calibration values are floats, one for each key and qubit. Keys from 256 up are a driver's own. */
enum barejax_calibration_key {
    BAREJAX_CALIBRATION_AMPLITUDE = 0, /* the drive of RX and RY, as a share of the nominal one */
    BAREJAX_CALIBRATION_FREQUENCY = 1, /* of the drive, in MHz from the nominal one */
    BAREJAX_CALIBRATION_READOUT = 2
};

/* One round of error correction. The caller sets `bits` and `words`, and the driver the rest. */
typedef struct barejax_syndrome {
    uint32_t *bits;       /* measurement i is bit i % 32 of word i / 32; unused bits are 0 */
    uint32_t words;       /* how many words `bits` has room for */
    uint32_t round;       /* from 0 after `begin` */
    uint32_t final;       /* 1 if these are the data qubits' readout, which ends the shot; otherwise 0 */
    barejax_ticks_t time; /* when it became available */
} barejax_syndrome_t;

struct barejax_loop;
struct barejax_loop_statistics;

typedef struct barejax_qpu barejax_qpu_t;
struct barejax_qpu {
    barejax_ticks_t timeout; /* how long compiled programs wait for a result */
    void *context;           /* the driver's own */
    uint32_t qubits;

    /* Start a shot, with qubits 0 to `qubits` - 1 in |0>. Results that were never read are dropped. */
    int32_t (*begin)(const barejax_qpu_t *qpu, uint32_t qubits);

    /* Queue a gate. If it fails later on, the next `read` or `end` says so. */
    int32_t (*gate)(const barejax_qpu_t *qpu, const barejax_gate_t *gate);

    /* Start to measure a qubit in the computational basis, without waiting. */
    int32_t (*measure)(const barejax_qpu_t *qpu, uint32_t qubit);

    /* Wait for a measurement and return 0 or 1. Each is read once, in the order in which they were started. */
    int32_t (*read)(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout);

    /* All the functions from here on may be NULL. A program that needs one then gets QPU_UNSUPPORTED. */

    /* The shot is over: send whatever is still queued. Never needed. */
    int32_t (*end)(const barejax_qpu_t *qpu);

    /* Start a shot that has the gates of the last one, where none of those followed a measurement. Return 1 if
     * they have been applied again, and 0 to have the program call `begin` and send them. Never needed. */
    int32_t (*replay)(const barejax_qpu_t *qpu);

    barejax_ticks_t (*now)(const barejax_qpu_t *qpu);

    int32_t (*get_calibration)(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, float *value);
    int32_t (*set_calibration)(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, const float *value);

    /* Wait for the next round of a QPU that measures its stabilisers by itself. */
    int32_t (*read_syndrome)(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, barejax_ticks_t timeout);

    /* Only simulators have the next five. They give results without shots, and noise. */

    /* The mean of a product of Paulis. Qubit q has X if bit q of `x` is set, Z for `z`, and Y for both. */
    int32_t (*expectation)(const barejax_qpu_t *qpu, uint32_t x, uint32_t z, float *value);

    /* Write 2^count values, with qubits[0] as the highest bit of the index. */
    int32_t (*probabilities)(const barejax_qpu_t *qpu, const uint32_t *qubits, uint32_t count, float *values);

    /* Continue as if a measurement had given `outcome`, whose probability is not 0. */
    int32_t (*collapse)(const barejax_qpu_t *qpu, uint32_t qubit, uint32_t outcome);

    /* Write the real and the imaginary part of each amplitude of the shot's qubits, with qubit 0 as the highest bit
     * of the index. The global phase is that of PennyLane's matrices. */
    int32_t (*amplitudes)(const barejax_qpu_t *qpu, float *values);

    /* Return 31 random bits. */
    int32_t (*random)(const barejax_qpu_t *qpu);

    /* All the rounds of barejax_loop_run, for a syndrome of one word and no gates, where the driver can do them
     * faster by itself. Never needed. A copy of a table that replaces `read_syndrome` or `now` must clear it. */
    int32_t (*run_loop)(const barejax_qpu_t *qpu, const struct barejax_loop *loop,
                        struct barejax_loop_statistics *statistics, uint32_t *outcome);
};

/* For drivers: a wait that ends even if the clock has stopped. Start it as {now, now, 0}. */
typedef struct barejax_wait {
    barejax_ticks_t start, last;
    uint32_t standstill;
} barejax_wait_t;

#define BAREJAX_WAIT_STANDSTILL 0x100000 /* this many readings of the same time mean a dead clock */

static inline int barejax_wait_is_over(barejax_wait_t *wait, barejax_ticks_t now, barejax_ticks_t timeout) {
    wait->standstill = now == wait->last ? wait->standstill + 1 : 0;
    wait->last = now;
    return now - wait->start >= timeout || wait->standstill >= BAREJAX_WAIT_STANDSTILL;
}

/* For drivers: 0 if the gate's angle is finite and its qubits differ and are below `qubits`. */
static inline int32_t barejax_check_gate(const barejax_gate_t *gate, uint32_t qubits) {
    union { float value; uint32_t bits; } angle = {gate->angle};
    if (gate->first >= qubits) return BAREJAX_ERR_QPU_WIRE;
    if ((gate->kind & BAREJAX_GATE_HAS_SECOND) && (gate->second >= qubits || gate->second == gate->first))
        return BAREJAX_ERR_QPU_WIRE;
    return (angle.bits >> 23 & 0xff) == 0xff ? BAREJAX_ERR_QPU_UNSUPPORTED : 0;
}

#ifdef __cplusplus
}
#endif
#endif
