/* The host sends one numbered request at a time, and repeats it until it has the reply.
 * A repeat gets the last reply again, so nothing is carried out twice. */
#include "barejax_link.h"

#include <stddef.h>
#include <string.h>

#include "barejax_frame.h"
#include "barejax_port.h"

enum request { HELLO = 1, WRITE, CALL, READ, ANSWER };
enum reply { REPLY_BIT = 0x80, GREETING, DONE, RESULT, DATA, EXCHANGE, FAULT, REFUSED };
enum refusal { WRONG_VERSION = 1, NO_SESSION, BAD_REQUEST };
enum { LONGEST_NAME = 112 }; /* what a greeting of 128 bytes leaves for it */

/* A NaN in every floating-point type, so that using memory before writing it spoils the result. */
#define GARBAGE 0x7FF7FFA5u

static struct barejax_receiver receiver;
static struct {
    struct barejax_header header; /* its session is 0 until a host has said hello */
    const void *payload;
    uint32_t payload_bytes;
} last_reply;
static const struct barejax_program *chosen;
static struct barejax_result result;
static uint64_t exchange_ticks;

#define REQUEST (receiver.buffer.frame)

static void send_last_reply(void) {
    barejax_frame_send(&last_reply.header, last_reply.payload, last_reply.payload_bytes);
}

/* The payload must stay as it is until the next request. */
static void reply(uint8_t type, const void *payload, uint32_t payload_bytes) {
    last_reply.header.version = BAREJAX_PROTOCOL_VERSION;
    last_reply.header.type = type;
    last_reply.payload = payload;
    last_reply.payload_bytes = payload_bytes;
    send_last_reply();
}

static void refuse(uint8_t reason) {
    REQUEST.header.version = BAREJAX_PROTOCOL_VERSION;
    REQUEST.header.type = REFUSED;
    barejax_frame_send(&REQUEST.header, &reason, 1);
}

/* Returns true when a request has arrived that is new, and is this session's or starts one. */
static bool receive(void) {
    if (!barejax_frame_receive(&receiver) || (REQUEST.header.type & REPLY_BIT)) {
        return false;
    }
    if (REQUEST.header.version != BAREJAX_PROTOCOL_VERSION) {
        refuse(WRONG_VERSION);
    } else if (REQUEST.header.type == HELLO) {
        return true;
    } else if (!last_reply.header.session || REQUEST.header.session != last_reply.header.session) {
        refuse(NO_SESSION);
    } else if (REQUEST.header.sequence == last_reply.header.sequence) {
        send_last_reply();
    } else {
        return true;
    }
    return false;
}

static uint32_t name_length(const char *name) {
    uint32_t length = 0;
    while (name[length] && length < LONGEST_NAME) {
        length++;
    }
    return length;
}

/* Chooses the program that the host names, or else the first, and tells the host which it is. */
static void greet(const struct barejax_service *service) {
    chosen = service->programs;
    for (uint32_t i = 1; i < service->program_count; i++) {
        const char *name = service->programs[i].name;
        if (name_length(name) == receiver.payload_bytes && !memcmp(name, REQUEST.words, receiver.payload_bytes)) {
            chosen = &service->programs[i];
        }
    }
    uint32_t length = name_length(chosen->name);
    REQUEST.words[0] = BAREJAX_PAYLOAD_BYTES;
    REQUEST.words[1] = chosen->workspace_bytes;
    memcpy(&REQUEST.words[2], chosen->identity, BAREJAX_IDENTITY_BYTES);
    memcpy(&REQUEST.words[4], chosen->name, length);
    reply(GREETING, REQUEST.words, 8 + BAREJAX_IDENTITY_BYTES + length);
}

static uint32_t digest(const uint32_t *words, uint32_t count) {
    uint32_t hash = 0;
    while (count--) {
        hash = ((hash << 13 | hash >> 19) ^ *words++) * 0x9E3779B1u;
    }
    return hash;
}

/* The arena is read-only below `inputs_end`, and holds nothing of value from there to `scratch_end`. */
static void call(uint8_t *arena, uint32_t inputs_end, uint32_t scratch_end, uint32_t seed) {
    uint32_t *words = (uint32_t *)(void *)arena;
    for (uint32_t i = inputs_end / 4; i < scratch_end / 4; i++) {
        words[i] = GARBAGE;
    }
    uint32_t before = digest(words, inputs_end / 4);
    memset(&result, 0, sizeof result);
    result.stack_bytes = BAREJAX_NOT_MEASURED;
    const void *qpu = chosen->open_qpu ? chosen->open_qpu(seed) : NULL;
    exchange_ticks = 0;
    barejax_port_measure(chosen, arena, qpu, &result);
    result.ticks -= exchange_ticks;
    if (digest(words, inputs_end / 4) != before) {
        result.problems |= BAREJAX_INPUT_WRITTEN;
    }
    if (last_reply.header.session) {
        reply(RESULT, &result, sizeof result);
    }
}

static bool inside(const struct barejax_service *service, uint32_t offset, uint32_t count) {
    return offset <= service->arena_bytes && count <= service->arena_bytes - offset;
}

void barejax_link_poll(const struct barejax_service *service) {
    static const uint8_t bad_request = BAD_REQUEST;
    if (!receive()) {
        return;
    }
    const uint32_t *word = REQUEST.words;
    uint32_t length = receiver.payload_bytes;
    uint8_t type = REQUEST.header.type;
    last_reply.header = REQUEST.header;
    if (type == HELLO) {
        greet(service);
    } else if (type == WRITE && length >= 4 && inside(service, word[0], length - 4)) {
        memcpy(service->arena + word[0], &word[1], length - 4);
        reply(DONE, NULL, 0);
    } else if (type == CALL && length == 12 && inside(service, word[0], word[1] - word[0])) {
        call(service->arena, word[0], word[1], word[2]);
    } else if (type == READ && length == 8 && inside(service, word[0], word[1])) {
        reply(DATA, service->arena + word[0], word[1]);
    } else {
        reply(REFUSED, &bad_request, 1);
    }
}

int32_t barejax_link_exchange(const void *request, uint32_t request_bytes, void *answer, uint32_t capacity) {
    if (!last_reply.header.session) {
        return -1;
    }
    uint64_t start = barejax_port_ticks();
    reply(EXCHANGE, request, request_bytes);
    while (!receive()) {
    }
    if (REQUEST.header.type != ANSWER) {
        last_reply.header.session = 0; /* the host that made this call has gone, and the new one will ask again */
        return -1;
    }
    last_reply.header.sequence = REQUEST.header.sequence;
    bool fits = receiver.payload_bytes <= capacity;
    if (fits && receiver.payload_bytes) {
        memcpy(answer, REQUEST.words, receiver.payload_bytes);
    }
    exchange_ticks += barejax_port_ticks() - start;
    return fits ? (int32_t)receiver.payload_bytes : -1;
}

void barejax_link_report_fault(const struct barejax_fault *fault) {
    reply(FAULT, fault, sizeof *fault);
    while (!receive() || REQUEST.header.type != HELLO) {
    }
}
