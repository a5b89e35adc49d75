/* Block-sparse F applied to rows then columns; no use of symmetry, so it is the same function for any P. */
#include <stdint.h>
#include <math.h>
#define DT 0.005f
static inline void rotate(const float *q, float hx, float hy, float hz, float *o)
{
    float w = q[0] - q[1] * hx - q[2] * hy - q[3] * hz, x = q[1] + q[0] * hx + q[2] * hz - q[3] * hy,
          y = q[2] + q[0] * hy + q[3] * hx - q[1] * hz, z = q[3] + q[0] * hz + q[1] * hy - q[2] * hx;
    float r = 1.0f / sqrtf(w * w + x * x + y * y + z * z);
    o[0] = w * r;
    o[1] = x * r;
    o[2] = y * r;
    o[3] = z * r;
}
static inline __attribute__((always_inline)) void apply(const float *v, float *o, int s, float A[3][3], float B[3][3],
                                                        const float *w)
{
    float t0 = v[6 * s], t1 = v[7 * s], t2 = v[8 * s], b0 = v[9 * s], b1 = v[10 * s], b2 = v[11 * s];
#pragma GCC unroll 3
    for (int i = 0; i < 3; i++) {
        float u = v[(3 + i) * s];
        o[i * s] = v[i * s] + DT * u;
        o[(3 + i) * s] = u + A[i][0] * t0 + A[i][1] * t1 + A[i][2] * t2 + B[i][0] * b0 + B[i][1] * b1 + B[i][2] * b2;
    }
    float g0 = v[12 * s], g1 = v[13 * s], g2 = v[14 * s];
    o[6 * s] = t0 + w[2] * t1 - w[1] * t2 - DT * g0;
    o[7 * s] = t1 - w[2] * t0 + w[0] * t2 - DT * g1;
    o[8 * s] = t2 + w[1] * t0 - w[0] * t1 - DT * g2;
    if (o != v) {
        o[9 * s] = b0;
        o[10 * s] = b1;
        o[11 * s] = b2;
        o[12 * s] = g0;
        o[13 * s] = g1;
        o[14 * s] = g2;
    }
}
int32_t eskf15_run(const float *restrict s, const float *restrict P0, const float *restrict gyro,
                   const float *restrict acc, const float *restrict fix, float *restrict o, float *restrict P,
                   void *workspace)
{
    static const float Q[5] = {0, 1e-4f, 1e-6f, 1e-8f, 1e-10f};
    float w = s[6], x = s[7], y = s[8], z = s[9], a[3], om[3], A[3][3], B[3][3], q[4];
    float R[3][3] = {{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
                     {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
                     {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}};
    for (int i = 0; i < 3; i++) {
        a[i] = acc[i] - s[10 + i];
        om[i] = (gyro[i] - s[13 + i]) * DT;
    }
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) B[i][j] = -DT * R[i][j];
        A[i][0] = B[i][1] * a[2] - B[i][2] * a[1];
        A[i][1] = B[i][2] * a[0] - B[i][0] * a[2];
        A[i][2] = B[i][0] * a[1] - B[i][1] * a[0];
        o[i] = s[i] + s[3 + i] * DT;
        o[3 + i] = s[3 + i] + (R[i][0] * a[0] + R[i][1] * a[1] + R[i][2] * a[2] + (i == 2 ? -9.81f : 0)) * DT;
    }
    rotate(s + 6, om[0] / 2, om[1] / 2, om[2] / 2, q);
    for (int j = 0; j < 15; j++) apply(P0 + j, P + j, 15, A, B, om);
    for (int i = 0; i < 15; i++) apply(P + 15 * i, P + 15 * i, 1, A, B, om);
    for (int i = 3; i < 15; i++) P[16 * i] += Q[i / 3];
    float a0 = P[0] + .25f, a1 = P[1], a2 = P[2], b0 = P[15], b1 = P[16] + .25f, b2 = P[17], c0 = P[30], c1 = P[31],
          c2 = P[32] + .25f;
    float I[3][3] = {{b1 * c2 - b2 * c1, a2 * c1 - a1 * c2, a1 * b2 - a2 * b1},
                     {b2 * c0 - b0 * c2, a0 * c2 - a2 * c0, a2 * b0 - a0 * b2},
                     {b0 * c1 - b1 * c0, a1 * c0 - a0 * c1, a0 * b1 - a1 * b0}};
    float d = 1.0f / (a0 * I[0][0] + a1 * I[1][0] + a2 * I[2][0]), K[15][3], e[15], r0 = fix[0] - o[0],
          r1 = fix[1] - o[1], r2 = fix[2] - o[2];
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) I[i][j] *= d;
    for (int i = 0; i < 15; i++) {
        for (int j = 0; j < 3; j++) K[i][j] = P[15 * i] * I[0][j] + P[15 * i + 1] * I[1][j] + P[15 * i + 2] * I[2][j];
        e[i] = K[i][0] * r0 + K[i][1] * r1 + K[i][2] * r2;
    }
    for (int j = 0; j < 15; j += 5) {
        float h[3][5];
        for (int k = 0; k < 3; k++)
            for (int c = 0; c < 5; c++) h[k][c] = P[15 * k + j + c];
        for (int i = 0; i < 15; i++)
            for (int c = 0; c < 5; c++) P[15 * i + j + c] -= K[i][0] * h[0][c] + K[i][1] * h[1][c] + K[i][2] * h[2][c];
    }
    for (int i = 0; i < 6; i++) {
        o[i] += e[i];
        o[10 + i] = s[10 + i] + e[9 + i];
    }
    rotate(q, e[6] / 2, e[7] / 2, e[8] / 2, o + 6);
    return 0;
}
