#include "barejax_check.h"

#include <stdbool.h>
#include <string.h>

#include "barejax_port.h"

static uint32_t tests;

static void print(const char *text) {
    while (*text) {
        barejax_port_write((uint8_t)*text++);
    }
    barejax_port_flush();
}

static void print_number(uint32_t number) {
    char digits[11] = {0}, *first = &digits[10];
    do {
        *--first = (char)('0' + number % 10);
    } while (number /= 10);
    print(first);
}

static double from_half(uint32_t bits) {
    uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? (double)(fraction + 1024) * (double)(1u << (exponent - 1)) : (double)fraction;
    size = exponent < 31 ? size / 16777216.0 : fraction ? __builtin_nan("") : __builtin_inf();
    return bits >> 15 ? -size : size;
}

static double to_double(const struct barejax_expectation *result, const uint8_t *element) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    memcpy(&value, element, result->element_bytes);
    uint64_t sign = (uint64_t)1 << (8 * result->element_bytes - 1);
    switch (result->kind) {
    case BAREJAX_SIGNED:
        return (double)(int64_t)((value.bits ^ sign) - sign);
    case BAREJAX_UNSIGNED:
        return (double)value.bits;
    case BAREJAX_BFLOAT:
        value.bits <<= 16;
        return (double)value.narrow;
    default:
        return result->element_bytes == 2   ? from_half((uint32_t)value.bits)
               : result->element_bytes == 4 ? (double)value.narrow
                                            : value.wide;
    }
}

static bool agrees(const struct barejax_expectation *result, uint32_t index) {
    const uint8_t *ours = (const uint8_t *)result->found + index * result->element_bytes;
    const uint8_t *theirs = (const uint8_t *)result->expected + index * result->element_bytes;
    if (result->kind <= BAREJAX_UNSIGNED && result->rtol == 0 && result->atol == 0) {
        return !memcmp(ours, theirs, result->element_bytes); /* a double would round 64-bit integers together */
    }
    double found = to_double(result, ours), expected = to_double(result, theirs);
    if (!__builtin_isfinite(expected)) {
        return found == expected || (__builtin_isnan(found) && __builtin_isnan(expected));
    }
    return __builtin_fabs(found - expected) <= result->atol + result->rtol * __builtin_fabs(expected);
}

static void print_failure(const char *test, const char *what, const char *then, uint32_t number, const char *end) {
    const char *parts[] = {"barejax: FAIL ", test, ": ", what, then};
    for (uint32_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        print(parts[i]);
    }
    print_number(number);
    print(end);
}

void barejax_check(const char *test, int32_t status, const struct barejax_expectation *results, uint32_t count) {
    tests++;
    if (status) {
        uint32_t size = status < 0 ? -(uint32_t)status : (uint32_t)status;
        print_failure(test, "the program returned ", status < 0 ? "-" : "", size, "\n");
        return;
    }
    for (const struct barejax_expectation *result = results; count--; result++) {
        for (uint32_t index = 0; index < result->count; index++) {
            if (!agrees(result, index)) {
                print_failure(test, result->name, "[", index, "] is not the expected value\n");
                return;
            }
        }
    }
    print("barejax: PASS ");
    print(test);
    print("\n");
}

void barejax_check_poll(void) {
    if (barejax_port_read() != '?') {
        return;
    }
    tests = 0;
    print("\nbarejax: BEGIN\n");
    barejax_check_vectors();
    print("barejax: END ");
    print_number(tests);
    print("\n");
}
