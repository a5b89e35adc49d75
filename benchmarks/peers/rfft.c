#include "arm_common_tables.h"
#include "dsp/transform_functions.h"

#include "CommonTables/arm_common_tables.c"
#include "TransformFunctions/arm_bitreversal2.c"
#include "TransformFunctions/arm_cfft_f32.c"
#include "TransformFunctions/arm_cfft_radix8_f32.c"
#include "TransformFunctions/arm_rfft_fast_f32.c"

static const arm_rfft_fast_instance_f32 plan = {
    .Sint = {256, twiddleCoef_256, armBitRevIndexTable256, ARMBITREVINDEXTABLE_256_TABLE_LENGTH},
    .fftLenRFFT = 512,
    .pTwiddleRFFT = twiddleCoef_rfft_512,
};

int32_t rfft_run(const float *frame, float *spectrum, void *workspace)
{
    /* The transform overwrites its input, and packs the last bin into the first. */
    typedef struct { float values[8]; } eight;
    for (int i = 0; i < 64; i++) ((volatile eight *)workspace)[i] = ((const eight *)frame)[i];
    arm_rfft_fast_f32(&plan, workspace, spectrum, 0);
    spectrum[512] = spectrum[1];
    spectrum[1] = spectrum[513] = 0;
    return 0;
}
