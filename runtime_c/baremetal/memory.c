/* The mem* functions: small, and quick on aligned words. Compile with -ffreestanding, or they call themselves. */
#include <stdint.h>
#include <string.h>

typedef uint32_t __attribute__((may_alias)) word;

__attribute__((noinline)) static void *copy_forward(void *to, const void *from, size_t count) {
    uint8_t *t = to;
    const uint8_t *f = from;
    if (!(((uintptr_t)t | (uintptr_t)f) & 3)) {
        for (; count >= 16; count -= 16, t += 16, f += 16) {
            ((word *)t)[0] = ((const word *)f)[0];
            ((word *)t)[1] = ((const word *)f)[1];
            ((word *)t)[2] = ((const word *)f)[2];
            ((word *)t)[3] = ((const word *)f)[3];
        }
        for (; count >= 4; count -= 4, t += 4, f += 4) {
            *(word *)t = *(const word *)f;
        }
    }
    while (count--) {
        *t++ = *f++;
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t count) {
    return copy_forward(to, from, count);
}

void *memmove(void *to, const void *from, size_t count) {
    if ((uintptr_t)to - (uintptr_t)from >= count) {
        return copy_forward(to, from, count);
    }
    uint8_t *t = (uint8_t *)to + count;
    const uint8_t *f = (const uint8_t *)from + count;
    if (!(((uintptr_t)t | (uintptr_t)f) & 3)) {
        for (; count >= 4; count -= 4) {
            *(word *)(t -= 4) = *(const word *)(f -= 4);
        }
    }
    while (count--) {
        *--t = *--f;
    }
    return to;
}

void *memset(void *to, int value, size_t count) {
    uint8_t *t = to;
    for (; count && ((uintptr_t)t & 3); count--) {
        *t++ = (uint8_t)value;
    }
    for (word four = (uint8_t)value * 0x01010101u; count >= 4; count -= 4, t += 4) {
        *(word *)t = four;
    }
    while (count--) {
        *t++ = (uint8_t)value;
    }
    return to;
}

int memcmp(const void *left, const void *right, size_t count) {
    for (const uint8_t *l = left, *r = right; count--; l++, r++) {
        if (*l != *r) {
            return *l - *r;
        }
    }
    return 0;
}
