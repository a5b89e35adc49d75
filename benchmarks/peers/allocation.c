#include <math.h>
#include <stdint.h>

#include "constants.h"

#define UNROLLED _Pragma("GCC unroll 6")

int32_t allocation_run(const float (*restrict b)[6], const float *restrict wrench, float *restrict result,
                       void *workspace)
{
    float lower[6][6], inverse[6], pull[6], thrusts[6] = {0}, dual[6] = {0}, y[6];
    UNROLLED for (int i = 0; i < 6; i++)
    {
        pull[i] = b[0][i] * wrench[0] + b[1][i] * wrench[1] + b[2][i] * wrench[2] + b[3][i] * wrench[3];
        UNROLLED for (int j = 0; j <= i; j++)
        {
            float sum = b[0][i] * b[0][j] + b[1][i] * b[1][j] + b[2][i] * b[2][j] + b[3][i] * b[3][j];
            UNROLLED for (int k = 0; k < j; k++) sum -= lower[i][k] * lower[j][k];
            if (i == j) inverse[i] = 1 / sqrtf(sum + RHO[0]);
            else lower[i][j] = sum * inverse[j];
        }
    }
    for (int round = 0; round < 15; round++) {
        UNROLLED for (int i = 0; i < 6; i++)
        {
            float sum = pull[i] + RHO[0] * (thrusts[i] - dual[i]);
            UNROLLED for (int k = 0; k < i; k++) sum -= lower[i][k] * y[k];
            y[i] = sum * inverse[i];
        }
        UNROLLED for (int i = 5; i >= 0; i--)
        {
            float sum = y[i];
            UNROLLED for (int k = i + 1; k < 6; k++) sum -= lower[k][i] * y[k];
            y[i] = sum * inverse[i];
            float free = y[i] + dual[i];
            thrusts[i] = free < 0 ? 0 : free > 1 ? 1 : free;
            dual[i] = free - thrusts[i];
        }
    }
    UNROLLED for (int i = 0; i < 6; i++) result[i] = thrusts[i];
    return 0;
}
