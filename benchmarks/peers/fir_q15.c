#include <stdint.h>
#include <arm_acle.h>
typedef int32_t __attribute__((aligned(2), may_alias)) pair;

#include "constants.h"

int32_t fir_q15_run(const int16_t *restrict h, const int16_t *restrict b, int16_t *restrict H, int16_t *restrict o,
                    void *workspace)
{
    int16_t s[96] __attribute__((aligned(4)));
    _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++) * (pair *)(s + (i < 15 ? 2 * i : 29)) =
        *(pair *)(h + (i < 15 ? 2 * i : 29));
    _Pragma("GCC unroll 32") for (int i = 0; i < 32; i++) * (pair *)(s + 31 + 2 * i) = *(pair *)(b + 2 * i);
    _Pragma("GCC unroll 1") for (int n = 0; n < 64; n += 4)
    {
        int32_t a0 = 0, a1 = 0, a2 = 0, a3 = 0;
        const int16_t *x = s + n;
        const pair *t = (const pair *)REVERSED_TAPS;
        __asm__("" : "+r"(t));
        int32_t x0 = *(pair *)x, x1 = *(pair *)(x + 1);
        _Pragma("GCC unroll 16") for (int k = 0; k < 16; k++)
        {
            int32_t c = t[k], x2 = *(pair *)(x + 2 * k + 2), x3 = *(pair *)(x + 2 * k + 3);
            a0 = __smlad(x0, c, a0);
            a1 = __smlad(x1, c, a1);
            a2 = __smlad(x2, c, a2);
            a3 = __smlad(x3, c, a3);
            x0 = x2;
            x1 = x3;
        }
        o[n] = __ssat(a0 >> 15, 16);
        o[n + 1] = __ssat(a1 >> 15, 16);
        o[n + 2] = __ssat(a2 >> 15, 16);
        o[n + 3] = __ssat(a3 >> 15, 16);
    }
    _Pragma("GCC unroll 16") for (int i = 0; i < 16; i++) * (pair *)(H + (i < 15 ? 2 * i : 29)) =
        *(pair *)(s + 64 + (i < 15 ? 2 * i : 29));
    return 0;
}
