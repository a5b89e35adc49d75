#include <stdint.h>
#include <math.h>
#define UNROLLED _Pragma("GCC unroll 6")
int32_t arm_ik_run(const float (*restrict J)[6], const float *restrict t, float *restrict o, void *workspace)
{
    float L[6][6], r[6], y[6];
    UNROLLED for (int i = 0; i < 6; i++) UNROLLED for (int j = 0; j <= i; j++)
    {
        float s = J[i][0] * J[j][0];
        UNROLLED for (int k = 1; k < 6; k++) s += J[i][k] * J[j][k];
        UNROLLED for (int k = 0; k < j; k++) s -= L[i][k] * L[j][k];
        if (i == j) r[i] = 1 / sqrtf(s + 0.01f);
        else L[i][j] = s * r[j];
    }
    UNROLLED for (int i = 0; i < 6; i++)
    {
        float s = t[i];
        UNROLLED for (int k = 0; k < i; k++) s -= L[i][k] * y[k];
        y[i] = s * r[i];
    }
    UNROLLED for (int i = 5; i >= 0; i--)
    {
        float s = y[i];
        UNROLLED for (int k = i + 1; k < 6; k++) s -= L[k][i] * y[k];
        y[i] = s * r[i];
    }
    UNROLLED for (int i = 0; i < 6; i++)
    {
        float s = J[0][i] * y[0];
        UNROLLED for (int k = 1; k < 6; k++) s += J[k][i] * y[k];
        o[i] = s;
    }
    return 0;
}
