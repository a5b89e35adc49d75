/* Arm's CMSDK APB UART. The board's setup gives the baud rate. */
#include "machine.h"

enum { DATA = 0x00, STATE = 0x04, CONTROL = 0x08 };
enum { TX_FULL = 1, RX_FULL = 2, TX_ENABLE = 1, RX_ENABLE = 2 };

void barejax_uart_start(void) {
    UART(CONTROL) = TX_ENABLE | RX_ENABLE;
    (void)UART(DATA); /* QEMU delivers nothing until the first read */
}

int32_t barejax_port_read(void) {
    return UART(STATE) & RX_FULL ? (uint8_t)UART(DATA) : -1;
}

void barejax_port_write(uint8_t byte) {
    while (UART(STATE) & TX_FULL) {
    }
    UART(DATA) = byte;
}

void barejax_port_flush(void) {}
