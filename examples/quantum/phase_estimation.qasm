// Find the phase of a gate a bit at a time, lowest first. Each outcome corrects the rounds that follow it.
OPENQASM 3.0;
include "stdgates.inc";

const int bits = 6;
input float theta;
output angle[bits] estimate;
qubit probe;
qubit system;

x system;
for int k in [bits - 1:-1:0] {
    estimate >>= 1;
    reset probe;
    h probe;
    cp(theta * 2 ** k) probe, system;
    p(-estimate) probe;
    h probe;
    estimate[bits - 1] = measure probe;
}
