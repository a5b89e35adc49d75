#include <math.h>
#include <stdint.h>

#include "constants.h"

#define HORIZON 20

static inline float larger(float a, float b) { return a > b ? a : b; }

int32_t mpc_run(const float *state, const float *warm_start, float *restrict plan, void *workspace)
{
    float gradient[HORIZON], dual[HORIZON], right[HORIZON], residual = 1;
    (void)workspace;
    for (int i = 0; i < HORIZON; i++) {
        gradient[i] = LINEAR[2 * i] * state[0] + LINEAR[2 * i + 1] * state[1];
        plan[i] = warm_start[i];
        dual[i] = 0;
    }
    for (int round = 0; round < 50 && residual > 1e-4f; round++) {
        residual = 0;
        for (int i = 0; i < HORIZON; i++) right[i] = RHO[0] * (plan[i] - dual[i]) - gradient[i];
        for (int i = 0; i < HORIZON; i++) {
            float free = 0;
            for (int j = 0; j < HORIZON; j++) free += INVERSE[i * HORIZON + j] * right[j];
            float clipped = -larger(-larger(free + dual[i], -LIMIT[0]), -LIMIT[0]);
            residual = larger(residual, larger(fabsf(free - clipped), fabsf(clipped - plan[i])));
            dual[i] += free - clipped;
            plan[i] = clipped;
        }
    }
    return 0;
}
