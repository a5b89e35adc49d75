/* Requests that need no answer are queued, and their errors come back with the next reply. */
#include "barejax_qpu_serial.h"

#define REQUEST_MAGIC 0xb1 /* the low four bits are the protocol's version */
#define REPLY_MAGIC 0xc1
#define FLOATS_AT_ONCE 30 /* keeps a reply under 128 bytes */

/* Below these, the opcode is a gate's kind. From READ on, each request has a reply. */
enum { BEGIN = 0x40, MEASURE, SELECT, COLLAPSE };
enum { READ = 0x50, END, REPLAY, GET, SET, EXPECTATION, PROBABILITIES, SYNDROMES, AMPLITUDES, RANDOM };

typedef union { float value; uint32_t bits; } word_t;

/* CRC-8 with the polynomial 0x07 */
static uint8_t checked(uint8_t crc, uint8_t byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) crc = (uint8_t)(crc << 1 ^ (crc & 0x80 ? 7 : 0));
    return crc;
}

static uint32_t word_at(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static void flush(barejax_serial_t *serial) {
    if (serial->queued) serial->link.send(serial->link.context, serial->requests, serial->queued);
    serial->queued = 0;
}

static int32_t post(const barejax_qpu_t *qpu, uint32_t opcode, uint32_t a, uint32_t b) {
    barejax_serial_t *serial = qpu->context;
    if (serial->queued == sizeof serial->requests) flush(serial);
    uint8_t *request = serial->requests + serial->queued, crc = 0;
    request[0] = REQUEST_MAGIC;
    request[1] = ++serial->sequence;
    request[2] = (uint8_t)opcode;
    for (int i = 0; i < 4; i++) {
        request[3 + i] = (uint8_t)(a >> 8 * i);
        request[7 + i] = (uint8_t)(b >> 8 * i);
    }
    for (int i = 0; i < BAREJAX_SERIAL_REQUEST_BYTES - 1; i++) crc = checked(crc, request[i]);
    request[BAREJAX_SERIAL_REQUEST_BYTES - 1] = crc;
    serial->queued += BAREJAX_SERIAL_REQUEST_BYTES;
    return 0;
}

static barejax_ticks_t serial_now(const barejax_qpu_t *qpu) {
    barejax_serial_t *serial = qpu->context;
    return serial->link.now(serial->link.context);
}

/* Send a request, and return the status of its reply, whose payload is then in `reply`. */
static int32_t ask(const barejax_qpu_t *qpu, uint32_t opcode, uint32_t a, uint32_t b, barejax_ticks_t timeout) {
    barejax_serial_t *serial = qpu->context;
    uint8_t head[4] = {0}, crc = 0; /* magic, sequence, status, length */
    serial->received = serial->consumed = 0;
    post(qpu, opcode, a, b);
    flush(serial);
    barejax_ticks_t start = serial_now(qpu);
    barejax_wait_t wait = {start, start, 0};
    for (uint32_t position = 0;;) {
        int32_t byte = serial->link.poll(serial->link.context);
        if (byte < 0 || (position == 0 && byte != REPLY_MAGIC)) {
            if (barejax_wait_is_over(&wait, serial_now(qpu), timeout)) return BAREJAX_ERR_QPU_TIMEOUT;
        } else if (position < sizeof head + head[3]) {
            if (position < sizeof head) head[position] = (uint8_t)byte;
            else serial->reply[position - sizeof head] = (uint8_t)byte;
            crc = checked(crc, (uint8_t)byte);
            position++;
        } else if (byte != crc) {
            return BAREJAX_ERR_QPU_IO;
        } else if (head[1] == serial->sequence) {
            serial->received = serial->consumed = head[3];
            return (int8_t)head[2];
        } else { /* the answer to a request that has timed out */
            if (barejax_wait_is_over(&wait, serial_now(qpu), timeout)) return BAREJAX_ERR_QPU_STALE;
            position = crc = 0;
        }
    }
}

static int32_t ask_floats(const barejax_qpu_t *qpu, uint32_t opcode, uint32_t a, uint32_t b, float *values, uint32_t count) {
    barejax_serial_t *serial = qpu->context;
    int32_t status = ask(qpu, opcode, a, b, qpu->timeout);
    if (status < 0) return status;
    if (serial->received != 4 * count) return BAREJAX_ERR_QPU_IO;
    for (uint32_t i = 0; i < count; i++) values[i] = (word_t){.bits = word_at(serial->reply + 4 * i)}.value;
    return 0;
}

static int32_t serial_begin(const barejax_qpu_t *qpu, uint32_t qubits) {
    barejax_serial_t *serial = qpu->context;
    serial->consumed = serial->received;
    serial->active = (uint16_t)qubits;
    return qubits > qpu->qubits ? BAREJAX_ERR_QPU_WIRE : post(qpu, BEGIN, qubits, 0);
}

static int32_t serial_gate(const barejax_qpu_t *qpu, const barejax_gate_t *gate) {
    int32_t status = gate->kind < BEGIN ? barejax_check_gate(gate, qpu->qubits) : BAREJAX_ERR_QPU_UNSUPPORTED;
    return status ? status : post(qpu, gate->kind, (uint32_t)gate->second << 16 | gate->first, (word_t){gate->angle}.bits);
}

static int32_t serial_measure(const barejax_qpu_t *qpu, uint32_t qubit) { return post(qpu, MEASURE, qubit, 0); }

static int32_t serial_read(const barejax_qpu_t *qpu, uint32_t qubit, barejax_ticks_t timeout) {
    int32_t bit = ask(qpu, READ, qubit, 0, timeout);
    return bit > 1 ? BAREJAX_ERR_QPU_IO : bit;
}

static int32_t serial_end(const barejax_qpu_t *qpu) { return ask_floats(qpu, END, 0, 0, 0, 0); }

static int32_t serial_replay(const barejax_qpu_t *qpu) { return ask(qpu, REPLAY, 0, 0, qpu->timeout); }

static int32_t serial_get(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, float *value) {
    if (qubit >= qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    return key >> 16 ? BAREJAX_ERR_QPU_UNSUPPORTED : ask_floats(qpu, GET, key << 16 | qubit, 0, value, 1);
}

static int32_t serial_set(const barejax_qpu_t *qpu, uint32_t key, uint32_t qubit, const float *value) {
    if (qubit >= qpu->qubits) return BAREJAX_ERR_QPU_WIRE;
    return key >> 16 ? BAREJAX_ERR_QPU_UNSUPPORTED : ask_floats(qpu, SET, key << 16 | qubit, (word_t){*value}.bits, 0, 0);
}

static int32_t serial_expectation(const barejax_qpu_t *qpu, uint32_t x, uint32_t z, float *value) {
    return ask_floats(qpu, EXPECTATION, x, z, value, 1);
}

static int32_t ask_in_parts(const barejax_qpu_t *qpu, uint32_t opcode, float *values, uint32_t size) {
    for (uint32_t done = 0; done < size; done += FLOATS_AT_ONCE) {
        uint32_t part = size - done < FLOATS_AT_ONCE ? size - done : FLOATS_AT_ONCE;
        int32_t status = ask_floats(qpu, opcode, done, part, values + done, part);
        if (status) return status;
    }
    return 0;
}

static int32_t serial_probabilities(const barejax_qpu_t *qpu, const uint32_t *qubits, uint32_t count, float *values) {
    if (count > 31) return BAREJAX_ERR_QPU_WIRE;
    for (uint32_t k = 0; k < count; k++) post(qpu, SELECT, qubits[k], k);
    return ask_in_parts(qpu, PROBABILITIES, values, 1u << count);
}

static int32_t serial_amplitudes(const barejax_qpu_t *qpu, float *values) {
    uint32_t count = ((barejax_serial_t *)qpu->context)->active;
    return count > 30 ? BAREJAX_ERR_QPU_WIRE : ask_in_parts(qpu, AMPLITUDES, values, 2u << count);
}

static int32_t serial_random(const barejax_qpu_t *qpu) {
    barejax_serial_t *serial = qpu->context;
    int32_t status = ask(qpu, RANDOM, 0, 0, qpu->timeout);
    if (status < 0) return status;
    return serial->received == 4 ? (int32_t)(word_at(serial->reply) & INT32_MAX) : BAREJAX_ERR_QPU_IO;
}

static int32_t serial_collapse(const barejax_qpu_t *qpu, uint32_t qubit, uint32_t outcome) {
    return post(qpu, COLLAPSE, qubit, outcome);
}

/* A reply may hold several rounds. Each is its number, a byte of final << 7 | length, and that many bytes of bits. */
static int32_t serial_read_syndrome(const barejax_qpu_t *qpu, barejax_syndrome_t *syndrome, barejax_ticks_t timeout) {
    barejax_serial_t *serial = qpu->context;
    if (serial->consumed == serial->received) {
        int32_t status = ask(qpu, SYNDROMES, 0, 0, timeout);
        if (status < 0) return status;
        serial->consumed = 0;
    }
    const uint8_t *round = serial->reply + serial->consumed;
    uint32_t left = (uint32_t)(serial->received - serial->consumed), length = left < 5 ? 0 : round[4] & 0x7fu;
    if (left < 5 + length) return BAREJAX_ERR_QPU_IO;
    serial->consumed += (uint8_t)(5 + length);
    if (length > 4 * syndrome->words) return BAREJAX_ERR_QPU_OVERFLOW;
    for (uint32_t i = 0; i < syndrome->words; i++) syndrome->bits[i] = 0;
    for (uint32_t i = 0; i < length; i++) syndrome->bits[i / 4] |= (uint32_t)round[5 + i] << 8 * (i % 4);
    syndrome->round = word_at(round);
    syndrome->final = round[4] >> 7;
    syndrome->time = serial_now(qpu);
    return 0;
}

int32_t barejax_serial_init(barejax_serial_t *serial, const barejax_link_t *link, uint32_t qubits, barejax_ticks_t timeout) {
    if (qubits > UINT16_MAX) return BAREJAX_ERR_QPU_WIRE;
    *serial = (barejax_serial_t){
        .qpu = {
            .timeout = timeout,
            .context = serial,
            .qubits = qubits,
            .begin = serial_begin,
            .gate = serial_gate,
            .measure = serial_measure,
            .read = serial_read,
            .end = serial_end,
            .replay = serial_replay,
            .now = serial_now,
            .get_calibration = serial_get,
            .set_calibration = serial_set,
            .read_syndrome = serial_read_syndrome,
            .expectation = serial_expectation,
            .probabilities = serial_probabilities,
            .collapse = serial_collapse,
            .amplitudes = serial_amplitudes,
            .random = serial_random,
        },
        .link = *link,
    };
    return 0;
}
