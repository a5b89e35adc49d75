#include <math.h>
#include <stdint.h>

#include "constants.h"

static inline void layer(int inputs, int outputs, const float *weights, const float *bias, const float *restrict x,
                         float *restrict y)
{
    for (int j = 0; j < outputs; j++) {
        float sum = bias[j];
        for (int i = 0; i < inputs; i++) sum += weights[j * inputs + i] * x[i];
        y[j] = tanhf(sum);
    }
}

int32_t policy_run(const float *observation, float *action, void *workspace)
{
    float *first = workspace, *second = first + 64;
    layer(18, 64, WEIGHTS0, BIAS0, observation, first);
    layer(64, 64, WEIGHTS1, BIAS1, first, second);
    layer(64, 4, WEIGHTS2, BIAS2, second, action);
    return 0;
}
