#include <math.h>
#include <stdint.h>

#define sqrt sqrtf /* CasADi calls the double function whatever its real type is */
#include "generated.c"

int32_t ekf_run(const float *state, const float *covariance, const float *gyro, const float *accel, float *new_state,
                float *new_covariance, void *workspace)
{
    const float *arguments[] = {state, covariance, gyro, accel};
    float *results[] = {new_state, new_covariance};
    return step(arguments, results, 0, workspace, 0);
}
