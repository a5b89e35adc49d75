/* A 16550 with its registers one byte apart, at the baud rate that it already has. */
#include "machine.h"

#define UART_BYTE(offset) (*(volatile uint8_t *)(uintptr_t)(BAREJAX_UART_ADDRESS + (offset)))

enum { DATA = 0, LINE_CONTROL = 3, LINE_STATUS = 5 };
enum { EIGHT_BITS = 3, RX_READY = 1, TX_EMPTY = 1 << 5 };

void barejax_uart_start(void) {
    UART_BYTE(LINE_CONTROL) = EIGHT_BITS;
}

int32_t barejax_port_read(void) {
    return UART_BYTE(LINE_STATUS) & RX_READY ? UART_BYTE(DATA) : -1;
}

void barejax_port_write(uint8_t byte) {
    while (!(UART_BYTE(LINE_STATUS) & TX_EMPTY)) {
    }
    UART_BYTE(DATA) = byte;
}

void barejax_port_flush(void) {}
