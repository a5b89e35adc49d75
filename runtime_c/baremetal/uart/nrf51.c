/* The UART of Nordic's nRF51 and nRF52. The board's setup gives the pins and the baud rate. */
#include "machine.h"

enum { START_RX = 0x000, START_TX = 0x008, RX_READY = 0x108, TX_READY = 0x11C };
enum { ENABLE = 0x500, RXD = 0x518, TXD = 0x51C };

void barejax_uart_start(void) {
    UART(ENABLE) = 4;
    UART(START_RX) = 1;
    UART(START_TX) = 1;
}

int32_t barejax_port_read(void) {
    if (!UART(RX_READY)) {
        return -1;
    }
    UART(RX_READY) = 0; /* first, because reading RXD raises it again if another byte waits */
    return (uint8_t)UART(RXD);
}

void barejax_port_write(uint8_t byte) {
    UART(TX_READY) = 0;
    UART(TXD) = byte;
    while (!UART(TX_READY)) {
    }
}

void barejax_port_flush(void) {}
