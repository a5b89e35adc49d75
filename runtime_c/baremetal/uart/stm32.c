/* The USART of STM32F1, F2 and F4. The board's setup gives the clocks, the pins and the baud rate. */
#include "machine.h"

enum { SR = 0x00, DR = 0x04, CR1 = 0x0C };
enum { OVERRUN = 1 << 3, RX_FULL = 1 << 5, TX_EMPTY = 1 << 7 };
enum { RX_ENABLE = 1 << 2, TX_ENABLE = 1 << 3, ENABLE = 1 << 13 };

void barejax_uart_start(void) {
    UART(CR1) = ENABLE | TX_ENABLE | RX_ENABLE;
}

int32_t barejax_port_read(void) {
    return UART(SR) & (RX_FULL | OVERRUN) ? (uint8_t)UART(DR) : -1; /* the two reads clear an overrun */
}

void barejax_port_write(uint8_t byte) {
    while (!(UART(SR) & TX_EMPTY)) {
    }
    UART(DR) = byte;
}

void barejax_port_flush(void) {}
