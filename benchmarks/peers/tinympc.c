/* TinyMPC's iteration in plain C with constant matrices. Dense, as TinyMPC is. */
#include <stdint.h>
#include "constants.h"
#define N 10
#define RHO 5.0f
#define UNROLLED _Pragma("GCC unroll 12")
static inline float clip(float x, float l) { return x > l ? l : x < -l ? -l : x; }
int32_t tinympc_run(const float *v0, const float *z0, const float *g0, const float *y0, const float *restrict x0,
                    const float (*restrict ref)[12], float (*restrict v)[12], float (*restrict z)[4],
                    float (*restrict g)[12], float (*restrict y)[4], void *workspace)
{
    float d[N - 1][4], end[12];
    for (int i = 0; i < 120; i++) {
        ((float *)v)[i] = v0[i];
        ((float *)g)[i] = g0[i];
    }
    for (int i = 0; i < 36; i++) {
        ((float *)z)[i] = z0[i];
        ((float *)y)[i] = y0[i];
    }
    for (int i = 0; i < 12; i++) {
        float s = 0;
        UNROLLED for (int j = 0; j < 12; j++) s -= P_INF[i][j] * ref[N - 1][j];
        end[i] = s;
    }
    for (int it = 0; it < 10; it++) {
        float p[12], n[12], r[4], t[4], x[12];
        for (int i = 0; i < 12; i++) p[i] = end[i] - RHO * (v[N - 1][i] - g[N - 1][i]);
        for (int k = N - 2; k >= 0; k--) {
            UNROLLED for (int i = 0; i < 4; i++)
            {
                float s = r[i] = RHO * (y[k][i] - z[k][i]);
                UNROLLED for (int j = 0; j < 12; j++) s += B[j][i] * p[j];
                t[i] = s;
            }
            UNROLLED for (int i = 0; i < 4; i++) d[k][i] =
                QUU_INV[i][0] * t[0] + QUU_INV[i][1] * t[1] + QUU_INV[i][2] * t[2] + QUU_INV[i][3] * t[3];
            for (int i = 0; i < 12; i++) {
                float s = RHO * (g[k][i] - v[k][i]) - ref[k][i] * Q[i];
                UNROLLED for (int j = 0; j < 12; j++) s += AM_BK_T[i][j] * p[j];
                UNROLLED for (int j = 0; j < 4; j++) s -= K_INF[j][i] * r[j];
                n[i] = s;
            }
            UNROLLED for (int i = 0; i < 12; i++) p[i] = n[i];
        }
        UNROLLED for (int i = 0; i < 12; i++)
        {
            x[i] = x0[i];
            float s = x[i] + g[0][i];
            v[0][i] = clip(s, 5);
            g[0][i] = s - v[0][i];
        }
        for (int k = 0; k < N - 1; k++) {
            UNROLLED for (int i = 0; i < 4; i++)
            {
                float s = -d[k][i];
                UNROLLED for (int j = 0; j < 12; j++) s -= K_INF[i][j] * x[j];
                t[i] = s;
                s += y[k][i];
                z[k][i] = clip(s, .5f);
                y[k][i] = s - z[k][i];
            }
            for (int i = 0; i < 12; i++) {
                float s = B[i][0] * t[0] + B[i][1] * t[1] + B[i][2] * t[2] + B[i][3] * t[3];
                UNROLLED for (int j = 0; j < 12; j++) s += A[i][j] * x[j];
                n[i] = s;
                s += g[k + 1][i];
                v[k + 1][i] = clip(s, 5);
                g[k + 1][i] = s - v[k + 1][i];
            }
            UNROLLED for (int i = 0; i < 12; i++) x[i] = n[i];
        }
    }
    return 0;
}
