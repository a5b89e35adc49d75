"""The trained classifier with its network in int8. Run it to measure its accuracy on an emulated board."""

import flax.serialization
import jax
import numpy as np
from model import WEIGHTS, Network, mfcc, recordings

import barejax

if not WEIGHTS.exists():
    raise FileNotFoundError(f"{WEIGHTS} is missing: run train.py first")
variables = flax.serialization.msgpack_restore(WEIGHTS.read_bytes())


def network(features):
    return Network().apply(variables, features)


# Only the network becomes int8. A power spectrum spans too many decades for 8 bits.
int8_network = barejax.quantize(network, jax.jit(jax.vmap(mfcc))(recordings(128, seed=1)[0]))


def classify(pcm):
    return jax.nn.softmax(int8_network(mfcc(pcm)))


def example_inputs():
    return (recordings(1, seed=2)[0][0],)


def main():
    print(int8_network.report)
    program = barejax.compile(classify, *example_inputs(), board="netduinoplus2")
    print(program.report)
    clips, labels = recordings(200, seed=3)
    in_float = jax.jit(jax.vmap(lambda pcm: network(mfcc(pcm))))(clips)
    in_qemu = np.array([program(clip) for clip in clips])
    print(f"float, in JAX: {np.mean(in_float.argmax(1) == labels):.1%} of {len(clips)} clips right")
    print(f"int8, in QEMU: {np.mean(in_qemu.argmax(1) == labels):.1%}")


if __name__ == "__main__":
    main()
