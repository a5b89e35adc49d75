/* As much of the Arduino API as packages use. With MOCK_MAIN it also runs, on the UART of QEMU's MPS2 boards. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct Stream {
    void begin(unsigned long baud);
    int read();
    size_t write(const uint8_t *bytes, size_t count);
    void print(const char *text);
    void print(long number);
    void println(unsigned long number);
};
extern Stream Serial;

struct EspClass {
    uint32_t getCycleCount();
};
extern EspClass ESP;

unsigned long micros();
void delay(unsigned long milliseconds);
void setup();
void loop();

#ifdef MOCK_MAIN
static volatile uint32_t *const uart = (volatile uint32_t *)0x40004000;
Stream Serial;

void Stream::begin(unsigned long baud) {
    uart[4] = 25000000 / baud;
    uart[2] = 3;
    (void)uart[0];
}

int Stream::read() {
    return uart[1] & 2 ? (int)uart[0] : -1;
}

size_t Stream::write(const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        while (uart[1] & 1) {
        }
        uart[0] = bytes[i];
    }
    return count;
}

unsigned long micros() {
    return *(volatile uint32_t *)0x40028018 / 25;
}

int main() {
    for (setup();; loop()) {
    }
}
#endif
