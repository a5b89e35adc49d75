/* An adapter to a QIR runtime, which supplies the __quantum__qis__* functions. Qubits and results have static
 * addresses, as in the base and adaptive profiles: qubit n is the pointer n, and so is its result. */
#ifndef BAREJAX_QPU_QIR_H
#define BAREJAX_QPU_QIR_H

#include "barejax_qpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* QIR has no time-outs or error codes, so it is up to the runtime never to hang. */
int32_t barejax_qir_init(barejax_qpu_t *qpu, uint32_t qubits);

#ifdef __cplusplus
}
#endif
#endif
