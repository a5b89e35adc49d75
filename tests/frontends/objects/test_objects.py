"""A compiled object gives what the Python one does, call after call."""

import copy
import enum
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import barejax
from barejax import CompileError, RunError
from barejax.support.jax_internals import enable_x64

VALUES = np.float32([0.5, -2, 3, 1.25, -0.75, 4, 0.1])
VECTORS = np.random.default_rng(0).standard_normal((5, 3), np.float32)


def follows(subject, calls, target="host", **options):
    methods = {name: tuple(arguments) for name, *arguments in calls}
    program = barejax.compile(subject, methods=methods, target=target, **options)
    device = program.new()
    for name, *arguments in calls:  # on `subject` itself, which compiling must have left as it was
        found, wanted = getattr(device, name)(*arguments), getattr(subject, name)(*copy.deepcopy(arguments))
        assert jax.tree.structure(found) == jax.tree.structure(wanted)
        for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(wanted)):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)
    return program, device


def steps(values=VALUES):
    return [("step", value) for value in values]


def fields(program):
    return [".".join(map(str, leaf.path)) for leaf in program.library.signature.states]


@dataclass
class Pid:
    kp: float = 2
    ki: float = 0.5
    integral: float = 0.0

    def step(self, error):
        self.integral = max(-1.0, min(1.0, self.integral + error * 0.1))
        return self.kp * error + self.ki * self.integral

    def reset(self):
        self.integral = 0.0


class Mode(enum.Enum):
    OFF = "off"
    ON = "on"


@dataclass
class Cascade:
    loops: list = field(default_factory=lambda: [Pid(), Pid(3.0)])
    recent: deque = field(default_factory=lambda: deque([0.0] * 3, maxlen=3))
    gate: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    mode: Mode = Mode.OFF
    ticks: int = 0

    def step(self, x):
        self.recent.append(x)
        self.ticks += 1
        self.gate[self.ticks % 2] += x
        if x > 2:
            self.mode = Mode.ON
        elif x < 0:
            self.mode = Mode.OFF
            self.loops[0].reset()
        inner = self.loops[1].step(self.loops[0].step(self.recent[0]))
        return inner if self.mode is Mode.ON else 0.0, self.gate.sum(0)

    def mean(self):
        return self.gate.sum() / self.ticks  # divides by zero for as long as ticks is taken for a constant


@pytest.mark.parametrize("target", ["c", "cortex-m4f", pytest.param("rv32imac", marks=pytest.mark.sweep)])
def test_nested_state_on_each_kind_of_target(target):
    subject = Cascade()
    program, device = follows(subject, [*steps(), ("mean",), *steps()], target)
    assert fields(program) == ["loops.0.integral", "loops.1.integral", "recent", "gate", "mode", "ticks"]
    assert (device.ticks, device.mode, list(device.recent)) == (14, subject.mode, list(subject.recent))
    assert device.loops[-1].integral == pytest.approx(subject.loops[1].integral)
    assert program.new().ticks == 0


def test_parameters_and_state_can_be_written_and_constants_cannot():
    program, device = follows(Pid(), [*steps(), ("reset",), *steps()], parameters=("kp",))
    assert fields(program) == ["kp", "integral"] and device.ki == 0.5
    device.kp, device.integral = 2.5, 0.25
    assert device.step(error=1.0) == pytest.approx(Pid(2.5, integral=0.25).step(1.0))
    with pytest.raises(AttributeError, match=r"ki was compiled in as a constant\n.*parameters=\('ki',\)"):
        device.ki = 1.0
    with pytest.raises(RunError, match=r"kp is float32\[\], and cannot take an array of shape \[2\]"):
        device.kp = [1.0, 2.0]
    with pytest.raises(RunError, match="program.new"):
        program(1.0)
    assert not hasattr(device, "kd")


class Derivative:
    def __init__(self):
        self.previous = None

    def step(self, x):
        change = 0 * x if self.previous is None else x - self.previous
        self.previous = x
        self.latest = change
        return change

    def reset(self):
        self.previous = None


class Filling:
    def __init__(self):
        self.window = deque(maxlen=4)

    def step(self, x):
        self.window.append(x)
        return sum(self.window) / len(self.window)


class Popping:
    def __init__(self):
        self.window = []

    def step(self, x):
        self.window.append(x)
        if len(self.window) > 3:
            self.window.pop(0)
        return self.window[0] + len(self.window)


class ScalarAtFirst:
    level = 1

    def step(self, x):
        before = np.sum(self.level)
        self.level = 0.5 * self.level + x
        return before


class Slots:
    __slots__ = ("count", "lock", "total")

    def __init__(self):
        self.total, self.count, self.lock = {"x": 0, 7: (0, 0.0)}, 0, threading.Lock()

    def step(self, x):
        self.count += 1
        self.total["x"] += x
        self.total[7] = (self.total[7][0] + 2, x)
        return self.total["x"] / self.count, self.total[7][0] % 3


class Shared:
    def __init__(self):
        self.first = self.second = Pid()
        self.first.owner = self
        self.read = lambda: self.first.integral

    def step(self, x):
        return self.first.step(x) + self.second.step(x) + self.read()


class Clock:
    def __init__(self):
        self.last, self.crc = 0, 0xFFFFFFFF

    def step(self, now):
        elapsed, self.last = now - self.last, now
        self.crc = (self.crc >> 1) ^ (0xEDB88320 if self.crc & 1 else 0)
        return elapsed, self.crc


class Noise:
    def __init__(self):
        self.key, self.x = jax.random.key(0), jnp.zeros(3)

    def step(self, x):
        self.key, key = jax.random.split(self.key)
        self.x = self.x.at[0].add(x) + jax.random.normal(key, (3,))
        return self.x


class DelayLine:
    def __init__(self):
        self.taps = [np.zeros(3) for _ in range(3)]

    def step(self, x):
        self.taps = [x.copy(), *self.taps[:-1]]
        return self.taps[-1] - self.taps[0]


class Button:
    def __init__(self):
        self.state, self.since = "up", None

    def step(self, x):
        if x < 0:
            self.state, self.since = "up", None
        elif self.since is None:
            self.since = x
        elif self.state == "up":
            self.state = "held"
        return self.state == "held", -1.0 if self.since is None else self.since


class Attitude:
    def __init__(self):
        self.turn = Rotation.identity()

    def step(self, rate):
        self.turn = self.turn * Rotation.from_rotvec(0.1 * rate)
        return self.turn.apply([0, 0, 1.0])


class Extremes:
    def __init__(self):
        self.least, self.most = 1000, -1

    def step(self, x):
        scaled = int(self.least) * 100
        self.least, self.most = min(self.least, x), max(self.most, x)
        return scaled, self.most


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "kind, calls",
    [
        (Derivative, [*steps(VECTORS), ("reset",), *steps(VECTORS)]),
        (Filling, steps()),
        (Popping, steps()),
        (ScalarAtFirst, steps(VECTORS)),
        (Slots, steps()),
        (Shared, steps()),
        (Clock, steps(np.uint32([5, 2**31 + 7, 2**32 - 1, 3]))),
        (Noise, steps()),
        (Button, steps()),
        (Attitude, steps(VECTORS)),
        (Extremes, steps(np.uint16([2000, 60000, 7, 9]))),
        (DelayLine, steps(VECTORS)),
    ],
)
def test_state_as_people_keep_it(kind, calls):
    follows(kind(), calls)


def test_a_method_that_python_could_not_run_yet_gives_a_status():
    class Averaged(Filling):
        def mean(self):
            return sum(self.window) / len(self.window)

    program, _ = follows(Averaged(), [*steps(), ("mean",)])
    with pytest.raises(RunError, match="ZeroDivisionError"):
        program.new().mean()


def test_a_counter_has_32_bits_and_says_when_it_overflows():
    def count(self):
        self.calls += 1

    with enable_x64():
        device = barejax.compile(having(count, calls=2**31 - 2), methods={"step": ()}).new()
    device.step()
    with pytest.raises(RunError, match="no longer fits in int32"):
        device.step()
    assert device.calls == 2**31 - 1


def test_a_long_delay_line_is_a_loop():
    class Delay:
        def __init__(self):
            self.line = deque([0.0] * 200, maxlen=200)

        def step(self, x):
            self.line.append(x)
            return self.line[-3]

    assert follows(Delay(), steps(), "cortex-m4f")[0].report.flash_bytes < 400


def test_methods_share_constants_and_take_bounded_sizes():
    table = np.random.default_rng(1).standard_normal(500, np.float32)

    class Lookup:
        total = 0.0

        def first(self, i):
            return jnp.asarray(table)[i]

        def add(self, indices):
            self.total += jnp.asarray(table)[indices].sum()
            return self.total

    sized = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    methods = {"first": (np.int32(0),), "add": (sized,)}
    program = barejax.compile(Lookup(), methods=methods, bounds={"n": 8}, target="cortex-m4f")
    device = program.new()
    device.add(np.int32([1, 2, 3]))
    assert (
        device.add(np.int32([9])) == pytest.approx(table[[1, 2, 3, 9]].sum()) and device.first(np.int32(4)) == table[4]
    )
    assert program.report.flash_bytes < 1.5 * table.nbytes


def test_a_failed_call_leaves_the_state():
    class Guarded(Pid):
        def step(self, error):
            self.integral += error
            assert error < 3, "too far off"
            return self.integral

    _, device = follows(Guarded(), steps(VALUES[:2]))
    with pytest.raises(RunError, match="guarded.step failed .*too far off"):
        device.step(5.0)
    assert device.integral == -1.5


def test_objects_that_return_their_successor():
    eqx = pytest.importorskip("equinox")

    class Smoother(eqx.Module):
        layer: eqx.nn.Linear
        level: jax.Array

        def __call__(self, x):
            level = 0.5 * self.level + self.layer(x)
            return eqx.tree_at(lambda module: module.level, self, level), level.sum()

    class Counter(NamedTuple):
        total: float = 0.0

        def add(self, x):
            return self._replace(total=self.total + x)

    module = Smoother(eqx.nn.Linear(3, 2, key=jax.random.key(0)), jnp.zeros(2))
    program = barejax.compile(module, methods={"__call__": (VECTORS[0],)}, parameters=("layer",))
    device = program.new()
    assert fields(program) == ["layer.weight", "layer.bias", "level"]
    for x in VECTORS:
        module, wanted = module(x)
        assert device(x) == pytest.approx(float(wanted), 1e-5)
    device = barejax.compile(Counter(), methods={"add": (1.0,)}).new()
    assert (device.add(2.0), device.add(3.0), device.total) == (None, None, 5)


def test_flax_nnx_variables_statistics_and_streams():
    nnx = pytest.importorskip("flax.nnx")

    class Network(nnx.Module):
        def __init__(self, rngs):
            self.layer, self.norm = nnx.Linear(3, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs)
            self.dropout, self.calls = nnx.Dropout(0.5, rngs=rngs), nnx.Variable(jnp.int32(0))

        def step(self, x):
            self.calls.value += 1
            if x.sum() > 0:
                self.calls.value += 10
            return self.dropout(self.norm(self.layer(x))), self.calls.value

    network = Network(nnx.Rngs(0))
    _, device = follows(network, steps([VECTORS, -VECTORS, VECTORS]), parameters=("layer.bias",))
    np.testing.assert_allclose(device.norm.mean, network.norm.mean.value, 1e-5)


def having(step, **attributes):
    subject = type("Subject", (), {"step": step})()
    vars(subject).update(attributes)
    return subject


def logs(self, x):
    self.history.append(x)


def grows(self, x):
    self.history = np.append(self.history, x)


def draws(self, x):
    return x + self.generator.normal()


def aliases(self, x):
    self.now += x
    change = self.now - self.before
    self.before = self.now
    return change


def writes_a_view(self, x):
    self.head += x
    return self.whole.sum()


def reads_a_global(self, x):
    self.whole += x
    return WHOLE.sum()


def writes_a_global(self, x):
    WHOLE[0] = x


def warms_up(self, x):
    previous, self.previous = self.previous, x
    return None if previous is None else x - previous


WHOLE = np.zeros(4)


@pytest.mark.parametrize(
    "subject, options, message",
    [
        (having(logs, history=[]), {}, "self.history keeps growing"),
        (having(grows, history=np.zeros(0)), {}, "self.history becomes an array of shape"),
        (having(draws, generator=np.random.default_rng(0)), {}, "generator|Generator|normal"),
        (having(aliases, now=np.zeros(2), before=np.zeros(2)), {}, r"one array between calls(.|\n)*\.copy\(\)"),
        (having(writes_a_view, whole=WHOLE, head=WHOLE[:2]), {}, "self.head and self.whole are one array"),
        (having(reads_a_global, whole=WHOLE), {}, "self.whole is also WHOLE"),
        (having(writes_a_global), {}, "changes WHOLE"),
        (having(warms_up, previous=None), {}, "step returns None in some states"),
        (Pid(), {"parameters": ("kd",)}, "'kd', which the object does not have; its attributes: kp, ki, integral"),
        (Pid(), {"methods": {"stop": ()}}, "no method 'stop'; its methods: step, reset"),
        (Pid(), {"methods": {"step": ()}}, "missing a required argument: 'error'"),
        (Pid(), {"methods": {"step": 1.0}}, "a tuple with one for each argument"),
        (Pid, {}, "not its class"),
        (having(None, init=lambda: None), {"methods": {"init": ()}}, "subject_init in C, which the header also needs"),
        (Pid(), {"target": "fpga-hls"}, "takes no object"),
    ],
)
def test_what_a_device_cannot_hold_is_refused(subject, options, message):
    with pytest.raises(CompileError, match=message):
        barejax.compile(subject, **{"methods": {"step": (np.float32(1),)}} | options)
    assert len(getattr(subject, "history", ())) == 0 and not WHOLE.any()
