#include "constants.h"
#include "dsp/filtering_functions.h"

#include "FilteringFunctions/arm_biquad_cascade_df2T_f32.c"

int32_t biquad_run(const float *delays, const float *block, float *new_delays, float *filtered, void *workspace)
{
    const arm_biquad_cascade_df2T_instance_f32 filter = {.numStages = 4, .pState = new_delays, .pCoeffs = SECTIONS};
    (void)workspace;
    for (int i = 0; i < 8; i++) new_delays[i] = delays[i];
    arm_biquad_cascade_df2T_f32(&filter, block, filtered, 256);
    return 0;
}
