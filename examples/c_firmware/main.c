/* Firmware that was there before the filter: it reads an ADC in blocks and reports a voltage. */
#include <stdio.h>

#include "lowpass.h"

/* Stands in for the ADC: half of full scale, under a 250 Hz square wave. */
static void read_adc(uint16_t *counts, int length)
{
    for (int i = 0; i < length; i++) counts[i] = i & 2 ? 2048 + 1000 : 2048 - 1000;
}

static float delays[LOWPASS_DELAYS_LENGTH];
static lowpass_workspace_t workspace;

int main(void)
{
    uint16_t counts[LOWPASS_COUNTS_LENGTH];
    float volts[LOWPASS_COUNTS_LENGTH];

    lowpass_init(delays);
    for (int block = 0; block < 10; block++) {
        read_adc(counts, LOWPASS_COUNTS_LENGTH);
        if (lowpass_run(delays, counts, volts, &workspace) != BAREJAX_OK) return 1;
    }
    printf("%.2f V\n", (double)volts[LOWPASS_COUNTS_LENGTH - 1]);
    return 0;
}
