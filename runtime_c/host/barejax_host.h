/* What a host executable knows about its program. Each list ends with an entry of zeros. */
#ifndef BAREJAX_HOST_H
#define BAREJAX_HOST_H

#include "barejax_link.h"

struct barejax_array {
    const char *name, *type;
    char kind; /* 'f', 'i', 'u' or 'b', as in NumPy */
    uint32_t element_bytes, count, offset;
};

/* Bytes for the arena. */
struct barejax_piece {
    const char *bytes;
    uint32_t count, offset;
};

extern const struct barejax_host {
    const struct barejax_array *inputs, *results;
    const struct barejax_piece *example;
    uint32_t seed;
} barejax_host;

#endif
