#include "barejax_frame.h"

#include "barejax_port.h"

enum { FLAG = 0x7E, ESCAPE = 0x7D, ESCAPE_BIT = 0x20, CRC_BYTES = 4 };

/* What the CRC register holds after a message followed by its own CRC. */
#define CRC_RESIDUE 0xDEBB20E3u

/* CRC-32 as in zlib, four bits at a time: the table for eight would take a quarter of a small firmware. */
#define CRC_BIT(c) (((c) >> 1) ^ (((c) & 1u) ? 0xEDB88320u : 0u))
#define CRC_NIBBLE(n) CRC_BIT(CRC_BIT(CRC_BIT(CRC_BIT(n))))
#define CRC_ROW(n) CRC_NIBBLE(n), CRC_NIBBLE(n + 1u), CRC_NIBBLE(n + 2u), CRC_NIBBLE(n + 3u)

static uint32_t crc_update(uint32_t crc, const uint8_t *bytes, uint32_t count) {
    static const uint32_t table[16] = {CRC_ROW(0u), CRC_ROW(4u), CRC_ROW(8u), CRC_ROW(12u)};
    while (count--) {
        crc ^= *bytes++;
        crc = (crc >> 4) ^ table[crc & 15u];
        crc = (crc >> 4) ^ table[crc & 15u];
    }
    return crc;
}

bool barejax_frame_receive(struct barejax_receiver *receiver) {
    const uint32_t overhead = sizeof(struct barejax_header) + CRC_BYTES;
    int32_t byte;
    while ((byte = barejax_port_read()) >= 0) {
        uint32_t count = receiver->received;
        if (byte == FLAG) {
            receiver->received = 0;
            if (count >= overhead && count <= sizeof receiver->buffer &&
                crc_update(UINT32_MAX, receiver->buffer.bytes, count) == CRC_RESIDUE) {
                receiver->payload_bytes = count - overhead;
                receiver->escaped = false;
                return true;
            }
        } else if (byte != ESCAPE) {
            if (count < sizeof receiver->buffer) {
                receiver->buffer.bytes[count] = (uint8_t)(receiver->escaped ? byte ^ ESCAPE_BIT : byte);
            }
            receiver->received = count + 1;
        }
        receiver->escaped = byte == ESCAPE;
    }
    return false;
}

static uint32_t send_escaped(uint32_t crc, const void *data, uint32_t count) {
    const uint8_t *bytes = data;
    for (uint32_t i = 0; i < count; i++) {
        uint8_t byte = bytes[i];
        if (byte == FLAG || byte == ESCAPE) {
            barejax_port_write(ESCAPE);
            byte ^= ESCAPE_BIT;
        }
        barejax_port_write(byte);
    }
    return crc_update(crc, bytes, count);
}

void barejax_frame_send(const struct barejax_header *header, const void *payload, uint32_t payload_bytes) {
    barejax_port_write(FLAG);
    uint32_t crc = send_escaped(UINT32_MAX, header, sizeof *header);
    crc = ~send_escaped(crc, payload, payload_bytes);
    send_escaped(0, &crc, CRC_BYTES);
    barejax_port_write(FLAG);
    barejax_port_flush();
}
