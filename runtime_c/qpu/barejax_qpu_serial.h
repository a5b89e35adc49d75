/* A QPU at the other end of a byte stream, such as a simulator on a PC. docs/qpu-interface.md has the protocol. */
#ifndef BAREJAX_QPU_SERIAL_H
#define BAREJAX_QPU_SERIAL_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct barejax_link {
    void *context;
    void (*send)(void *context, const uint8_t *bytes, uint32_t count);
    int32_t (*poll)(void *context); /* the next byte, or -1 at once if there is none */
    barejax_ticks_t (*now)(void *context);
} barejax_link_t;

#define BAREJAX_SERIAL_REQUEST_BYTES 12

typedef struct barejax_serial {
    barejax_qpu_t qpu;

    /* Private. */
    barejax_link_t link;
    uint8_t requests[20 * BAREJAX_SERIAL_REQUEST_BYTES], reply[255];
    uint8_t queued, received, consumed, sequence;
    uint16_t active; /* the qubits of this shot */
} barejax_serial_t;

/* `timeout` is in the ticks of the link's clock. Nothing is sent yet. */
int32_t barejax_serial_init(barejax_serial_t *serial, const barejax_link_t *link, uint32_t qubits, barejax_ticks_t timeout);

#ifdef __cplusplus
}
#endif
#endif
