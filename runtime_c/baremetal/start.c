/* From reset to main(). */
#include "machine.h"

static void set_up_board(void) {
    /* The board file's `setup`. Its list ends with the address 0. */
    static const struct step {
        uint32_t address, keep, set, wait_for;
    } steps[] = {BAREJAX_BOARD_SETUP};
    for (const struct step *step = steps; step->address; step++) {
        if (step->keep != UINT32_MAX || step->set) {
            REGISTER(step->address) = (step->keep ? REGISTER(step->address) & step->keep : 0) | step->set;
        }
        /* Bounded, because an emulator may not model the register. */
        for (uint32_t polls = 0; step->wait_for && polls < 100000; polls++) {
            if ((REGISTER(step->address) & step->wait_for) == step->wait_for) {
                break;
            }
        }
    }
}

/* An emulator's driver replaces this. */
__attribute__((weak)) void barejax_exit(int32_t status) {
    (void)status;
    for (;;) {
    }
}

void barejax_start(void) {
    const uint32_t *source = barejax_data_load;
    for (volatile uint32_t *word = barejax_data_start; word < barejax_data_end; word++) {
        *word = *source++;
    }
    for (volatile uint32_t *word = barejax_bss_start; word < barejax_bss_end; word++) {
        *word = 0;
    }
    set_up_board();
    barejax_uart_start();
    barejax_counter_start();
    for (const barejax_function *next = barejax_constructors_start; next < barejax_constructors_end; next++) {
        (*next)();
    }
    barejax_exit(main());
}
