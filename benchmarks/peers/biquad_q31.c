#include <stdint.h>

#include "constants.h"

int32_t biquad_q31_run(const int32_t *restrict s, const int32_t *in, int32_t *restrict S, int32_t *out, void *workspace)
{
    for (int k = 0; k < 2; k++) {
        const int32_t *c = SECTIONS[k];
        __asm__("" : "+r"(c));
        int32_t b0 = c[0], b1 = c[1], b2 = c[2], a1 = c[3], a2 = c[4], x1 = s[4 * k], x2 = s[4 * k + 1],
                y1 = s[4 * k + 2], y2 = s[4 * k + 3];
        for (int n = 0; n < 64; n++) {
            int32_t x = in[n],
                    y = ((int64_t)b0 * x + (int64_t)b1 * x1 + (int64_t)b2 * x2 + (int64_t)a1 * y1 + (int64_t)a2 * y2) >>
                        29;
            x2 = x1;
            x1 = x;
            y2 = y1;
            y1 = out[n] = y;
        }
        S[4 * k] = x1;
        S[4 * k + 1] = x2;
        S[4 * k + 2] = y1;
        S[4 * k + 3] = y2;
        in = out;
    }
    return 0;
}
