#include <stdint.h>
#include <math.h>
int32_t madgwick_run(const float *restrict q, const float *restrict g, const float *restrict a, float *restrict o,
                     void *workspace)
{
    float w = q[0], x = q[1], y = q[2], z = q[3], gx = 0.5f * g[0], gy = 0.5f * g[1], gz = 0.5f * g[2];
    float d0 = -x * gx - y * gy - z * gz, d1 = w * gx + y * gz - z * gy, d2 = w * gy - x * gz + z * gx,
          d3 = w * gz + x * gy - y * gx;
    float n = a[0] * a[0] + a[1] * a[1] + a[2] * a[2];
    if (n > 0) {
        float r = 1.0f / sqrtf(n), w2 = w + w, x2 = x + x, y2 = y + y, z2 = z + z;
        float f0 = x2 * z - w2 * y - a[0] * r, f1 = w2 * x + y2 * z - a[1] * r, f2 = 1 - x2 * x - y2 * y - a[2] * r;
        f2 += f2;
        float s0 = x2 * f1 - y2 * f0, s1 = z2 * f0 + w2 * f1 - x2 * f2, s2 = z2 * f1 - w2 * f0 - y2 * f2,
              s3 = x2 * f0 + y2 * f1;
        r = 0.1f / sqrtf(s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3);
        d0 -= r * s0;
        d1 -= r * s1;
        d2 -= r * s2;
        d3 -= r * s3;
    }
    w += d0 * 0.002f;
    x += d1 * 0.002f;
    y += d2 * 0.002f;
    z += d3 * 0.002f;
    float r = 1.0f / sqrtf(w * w + x * x + y * y + z * z);
    o[0] = w * r;
    o[1] = x * r;
    o[2] = y * r;
    o[3] = z * r;
    return 0;
}
