/* What the serial link needs from the machine. barejax supplies these for its own boards and for Arduino;
 * define them yourself to serve programs from any other firmware. */
#ifndef BAREJAX_PORT_H
#define BAREJAX_PORT_H

#include <stdint.h>

#include "barejax_link.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The next received byte, or -1 if there is none. */
int32_t barejax_port_read(void);

/* Queues one byte, and waits if the queue is full. */
void barejax_port_write(uint8_t byte);

/* Starts sending what is queued. It is called after each frame. */
void barejax_port_flush(void);

/* A rising count of processor cycles. */
uint64_t barejax_port_ticks(void);

/* Calls program->call(program->run, arena, qpu) once, and fills in what it can measure of that call. */
void barejax_port_measure(const struct barejax_program *program, uint8_t *arena, const void *qpu,
                          struct barejax_result *result);

#ifdef __cplusplus
}
#endif

#endif
