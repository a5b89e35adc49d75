/* SiFive's UART. The board's setup gives the clock, the pins and the baud rate. */
#include "machine.h"

enum { TX_DATA = 0x00, RX_DATA = 0x04, TX_CONTROL = 0x08, RX_CONTROL = 0x0C };
#define FULL_OR_EMPTY 0x80000000u

void barejax_uart_start(void) {
    UART(TX_CONTROL) = 1;
    UART(RX_CONTROL) = 1;
}

int32_t barejax_port_read(void) {
    uint32_t data = UART(RX_DATA);
    return data & FULL_OR_EMPTY ? -1 : (uint8_t)data;
}

void barejax_port_write(uint8_t byte) {
    while (UART(TX_DATA) & FULL_OR_EMPTY) {
    }
    UART(TX_DATA) = byte;
}

void barejax_port_flush(void) {}
