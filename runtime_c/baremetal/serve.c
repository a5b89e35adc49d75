#include "barejax_link.h"

/* A main() of the firmware's own replaces this. */
__attribute__((weak)) int main(void) {
    for (;;) {
        barejax_link_poll(&barejax_service);
    }
}
