/* What the parts of barejax's own start-up code share. barejax_board.h is made from the board's file. */
#ifndef BAREJAX_MACHINE_H
#define BAREJAX_MACHINE_H

#include <stdint.h>

#include "barejax_board.h"
#include "barejax_port.h"

#define REGISTER(address) (*(volatile uint32_t *)(uintptr_t)(address))
#define UART(offset) REGISTER(BAREJAX_UART_ADDRESS + (offset))

/* From the linker script. */
extern uint32_t barejax_stack_bottom[], barejax_stack_top[];
extern uint32_t barejax_data_load[], barejax_data_start[], barejax_data_end[];
extern uint32_t barejax_bss_start[], barejax_bss_end[];
extern const barejax_function barejax_constructors_start[], barejax_constructors_end[];

/* From the architecture's file. */
void barejax_reset(void);
void barejax_probe(void); /* two instructions, which return the stack pointer */

/* From start.c. */
_Noreturn void barejax_start(void);
_Noreturn void barejax_exit(int32_t status);

/* From the board's drivers. */
void barejax_uart_start(void);
void barejax_counter_start(void);
void barejax_systick_handler(void);

int main(void);

#endif
