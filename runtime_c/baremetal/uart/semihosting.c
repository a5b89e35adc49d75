/* The emulator's standard input and output in place of a UART.
 * It moves whole blocks, and a read blocks, so an idle emulator takes no processor time. */
#include "machine.h"

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 0, MODE_WRITE = 4, APPLICATION_EXIT = 0x20026 };

static struct channel {
    uint32_t handle, next, end;
    uint8_t bytes[4096];
} input, output;

#ifdef __riscv
#define PARAMETER(name, n) register uintptr_t name __asm__("a" #n)
#define TRAP ".balign 16\n .option push\n .option norvc\n slli x0, x0, 0x1f\n ebreak\n srai x0, x0, 7\n .option pop"
#else
#define PARAMETER(name, n) register uintptr_t name __asm__("r" #n)
#define TRAP "bkpt 0xAB"
#endif

static uint32_t ask_emulator(uint32_t operation, uintptr_t first, uintptr_t second, uintptr_t third) {
    uintptr_t block[] = {first, second, third};
    PARAMETER(answer, 0) = operation;
    PARAMETER(argument, 1) = (uintptr_t)block;
    __asm__ volatile(TRAP : "+r"(answer) : "r"(argument) : "memory");
    return answer;
}

void barejax_uart_start(void) {
    input.handle = ask_emulator(SYS_OPEN, (uintptr_t)":tt", MODE_READ, 3);
    output.handle = ask_emulator(SYS_OPEN, (uintptr_t)":tt", MODE_WRITE, 3);
}

void barejax_exit(int32_t status) {
    barejax_port_flush();
    for (;;) {
        ask_emulator(SYS_EXIT_EXTENDED, APPLICATION_EXIT, (uintptr_t)status, 0);
    }
}

int32_t barejax_port_read(void) {
    if (input.next == input.end) {
        uint32_t unread = ask_emulator(SYS_READ, input.handle, (uintptr_t)input.bytes, sizeof input.bytes);
        if (unread >= sizeof input.bytes) {
            barejax_exit(1); /* the host has gone */
        }
        input.next = 0;
        input.end = sizeof input.bytes - unread;
    }
    return input.bytes[input.next++];
}

void barejax_port_flush(void) {
    for (uint32_t left = output.end; left && left <= output.end;) {
        left = ask_emulator(SYS_WRITE, output.handle, (uintptr_t)(output.bytes + output.end - left), left);
    }
    output.end = 0;
}

void barejax_port_write(uint8_t byte) {
    output.bytes[output.end++] = byte;
    if (output.end == sizeof output.bytes) {
        barejax_port_flush();
    }
}
