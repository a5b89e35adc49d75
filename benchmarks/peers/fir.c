#include "constants.h"
#include "dsp/filtering_functions.h"

#include "FilteringFunctions/arm_fir_f32.c"

int32_t fir_run(const float *history, const float *block, float *new_history, float *filtered, void *workspace)
{
    float *state = workspace;
    const arm_fir_instance_f32 filter = {.numTaps = 64, .pState = state, .pCoeffs = REVERSED_TAPS};
    for (int i = 0; i < 63; i++) state[i] = history[i];
    arm_fir_f32(&filter, block, filtered, 256);
    for (int i = 0; i < 63; i++) new_history[i] = state[i];
    return 0;
}
