/* Frames: a header, a payload and a CRC-32, escaped, between two flag bytes. Little-endian processors only. */
#ifndef BAREJAX_FRAME_H
#define BAREJAX_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define BAREJAX_PROTOCOL_VERSION 1

/* The longest payload that the device takes: at least 128. Hosts learn it from the greeting. */
#ifndef BAREJAX_PAYLOAD_BYTES
#define BAREJAX_PAYLOAD_BYTES 128
#endif

struct barejax_header {
    uint8_t version;
    uint8_t type;
    uint16_t sequence;
    uint32_t session;
};

/* Starts as all zeros. */
struct barejax_receiver {
    uint32_t payload_bytes;
    uint32_t received;
    bool escaped;
    union {
        uint8_t bytes[sizeof(struct barejax_header) + BAREJAX_PAYLOAD_BYTES + 4];
        struct {
            struct barejax_header header;
            uint32_t words[BAREJAX_PAYLOAD_BYTES / 4];
        } frame;
    } buffer;
};

/* Takes the bytes that have arrived. Returns true when they complete a sound frame, which stays until the next call. */
bool barejax_frame_receive(struct barejax_receiver *receiver);

void barejax_frame_send(const struct barejax_header *header, const void *payload, uint32_t payload_bytes);

#endif
