/* Compares results with their expected values, and reports over the serial port. */
#ifndef BAREJAX_CHECK_H
#define BAREJAX_CHECK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum barejax_kind { BAREJAX_SIGNED, BAREJAX_UNSIGNED, BAREJAX_FLOAT, BAREJAX_BFLOAT };

/* A value passes if |value - expected| <= atol + rtol * |expected|. NaN matches only NaN. */
struct barejax_expectation {
    const char *name;
    enum barejax_kind kind;
    uint32_t element_bytes, count;
    const void *found, *expected;
    double rtol, atol;
};

void barejax_check(const char *test, int32_t status, const struct barejax_expectation *results, uint32_t count);

/* Runs every test when the host sends a question mark. Call it over and over. */
void barejax_check_poll(void);

/* Generated: calls barejax_check() for each vector. */
void barejax_check_vectors(void);

#ifdef __cplusplus
}
#endif

#endif
