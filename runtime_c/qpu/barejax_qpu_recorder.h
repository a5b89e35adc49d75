/* A driver that passes everything on to another, and writes it down as OpenQASM 3. The text is what ran: loops are
 * unrolled, only the branches taken appear, each shot starts with a reset, and results are comments. */
#ifndef BAREJAX_QPU_RECORDER_H
#define BAREJAX_QPU_RECORDER_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Called with one line at a time, which ends in a newline and has no terminating 0. */
typedef void (*barejax_write_t)(void *context, const char *line, uint32_t length);

typedef struct barejax_recorder {
    barejax_qpu_t qpu;

    /* Private. */
    const barejax_qpu_t *inner;
    barejax_write_t write;
    void *write_context;
    char line[96];
    uint32_t length;
    uint32_t defined; /* the gates outside stdgates.inc that the text has defined */
} barejax_recorder_t;

/* Writes the header of the text. */
int32_t barejax_recorder_init(barejax_recorder_t *recorder, const barejax_qpu_t *inner, barejax_write_t write, void *context);

#ifdef __cplusplus
}
#endif
#endif
