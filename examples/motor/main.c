/* One turn of the current loop, as the interrupt of a PWM timer would run it. */
#include <stdio.h>

#include "foc.h"

#define PWM_PERIOD 3125 /* 20 kHz, counting up and down at 125 MHz */

static int32_t integral[FOC_INTEGRAL_LENGTH];
static int16_t wanted[FOC_WANTED_LENGTH];
static foc_workspace_t workspace;

/* A reading of the ADC is from -2048 to 2047 for a current of -1 to 1, and the encoder has 4096 steps a turn. */
static void control(const int16_t *readings, int16_t encoder, uint16_t *levels)
{
    int16_t currents[2], duty[3];
    const int16_t angle = (int16_t)(encoder * (int32_t)(6.2831853f / FOC_ANGLE_SCALE) / 4096);

    for (int i = 0; i < 2; i++) currents[i] = (int16_t)(readings[i] * (1 << FOC_CURRENTS_FRACTION_BITS) / 2048);
    foc_run(integral, currents, &angle, wanted, duty, &workspace);
    for (int i = 0; i < 3; i++) levels[i] = (uint16_t)(duty[i] * PWM_PERIOD >> FOC_RESULT1_FRACTION_BITS);
}

int main(void)
{
    const float torque[2] = {0.0f, 0.24f};
    const int16_t readings[2] = {307, -553};
    uint16_t levels[3];

    foc_init(integral);
    foc_wanted_from_float(wanted, torque); /* outside the interrupt, floats cost nothing that matters */
    control(readings, 769, levels);
    printf("PWM levels: %u %u %u\n", levels[0], levels[1], levels[2]);
    return 0;
}
