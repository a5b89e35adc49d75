"""Trains the network in float, and writes its weights."""

import flax.serialization
import jax
import optax
from model import WEIGHTS, Network, mfcc, recordings

network, optimizer = Network(), optax.adam(0.01)


@jax.jit
def update(variables, state, features, labels):
    def loss(params):
        logits, statistics = network.apply(variables | {"params": params}, features, True, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), statistics

    gradients, statistics = jax.grad(loss, has_aux=True)(variables["params"])
    changes, state = optimizer.update(gradients, state)
    return {"params": optax.apply_updates(variables["params"], changes), **statistics}, state


def main():
    clips, labels = recordings(512, seed=0)
    features = jax.device_get(jax.jit(jax.vmap(mfcc))(clips))
    variables = jax.jit(network.init)(jax.random.key(0), features[:1])
    state = optimizer.init(variables["params"])
    for step in range(240):
        batch = slice(step % 16 * 32, (step % 16 + 1) * 32)
        variables, state = update(variables, state, features[batch], labels[batch])
    WEIGHTS.parent.mkdir(exist_ok=True)
    WEIGHTS.write_bytes(flax.serialization.msgpack_serialize(variables))
    print(f"wrote {WEIGHTS}")


if __name__ == "__main__":
    main()
