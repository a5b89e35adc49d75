/* barejax's own firmware has no C library. This is all of <string.h> that it offers. */
#ifndef BAREJAX_STRING_H
#define BAREJAX_STRING_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

void *memcpy(void *to, const void *from, size_t count);
void *memmove(void *to, const void *from, size_t count);
void *memset(void *to, int value, size_t count);
int memcmp(const void *left, const void *right, size_t count);

#ifdef __cplusplus
}
#endif

#endif
