/* The serial link's port on Arduino's Serial. Define BAREJAX_SERIAL to use another stream. */
#include <Arduino.h>

#include "barejax_port.h"
#include "barejax_service.h"

#ifndef BAREJAX_SERIAL
#define BAREJAX_SERIAL Serial
#endif

#ifdef F_CPU
#define CYCLES_PER_MICROSECOND (F_CPU / 1000000)
#else
#define CYCLES_PER_MICROSECOND (BAREJAX_CLOCK_HZ / 1000000)
#endif

static uint8_t queue[64]; /* over USB, each write is a packet */
static uint32_t queued;

int32_t barejax_port_read(void) {
    return BAREJAX_SERIAL.read();
}

void barejax_port_flush(void) {
    BAREJAX_SERIAL.write(queue, queued);
    queued = 0;
}

void barejax_port_write(uint8_t byte) {
    queue[queued++] = byte;
    if (queued == sizeof queue) {
        barejax_port_flush();
    }
}

/* A 32-bit count of cycles, where the core has one. */
static uint32_t cycle_counter(void) {
#if defined(ESP32)
    return ESP.getCycleCount();
#elif defined(__ARM_ARCH_ISA_THUMB) && __ARM_ARCH_ISA_THUMB >= 2
    volatile uint32_t *const demcr = (volatile uint32_t *)0xE000EDFC, *const dwt = (volatile uint32_t *)0xE0001000;
    if (!(*demcr & 1u << 24) || !(dwt[0] & 1)) {
        *demcr = *demcr | 1u << 24;
        dwt[0xFB0 / 4] = 0xC5ACCE55; /* the Cortex-M7 locks the unit */
        dwt[0] = dwt[0] | 1;
    }
    return dwt[1];
#else
    return 0;
#endif
}

/* micros() says how often the cycle counter has wrapped, and stands in for one that does not count. */
uint64_t barejax_port_ticks(void) {
    static uint64_t total;
    static uint32_t last_microseconds, last_cycles;
    uint32_t microseconds = micros(), cycles = cycle_counter();
    uint64_t elapsed = (uint64_t)(microseconds - last_microseconds) * CYCLES_PER_MICROSECOND;
    if (cycles != last_cycles) {
        elapsed += (uint64_t)(int64_t)(int32_t)(cycles - last_cycles - (uint32_t)elapsed);
    }
    last_microseconds = microseconds;
    last_cycles = cycles;
    return total += elapsed;
}

/* The stack belongs to the framework and its interrupts, so it is not measured. */
void barejax_port_measure(const struct barejax_program *program, uint8_t *arena, const void *qpu,
                          struct barejax_result *result) {
    uint64_t idle = barejax_port_ticks(), start = barejax_port_ticks();
    result->status = program->call(program->run, arena, qpu);
    result->ticks = barejax_port_ticks() - start;
    result->idle_ticks = (uint32_t)(start - idle);
}
