"""Testbenches in Verilog: NAME_tb.v, which checks JAX's vectors, and one that makes a single call for Python."""

from collections.abc import Sequence

import numpy as np

from barejax.backends.circuits.ports import Port, beats, wired
from barejax.backends.hls.templates import fill
from barejax.backends.hls.vectors import Vectors
from barejax.backends.verilog.design import Design

_UNBOUNDED_CLOCKS = 5_000_000
STATE_BITS = 64


def _width(design: Design, port: Port) -> int:
    return port.bits * (1 if design.is_stream else port.size)


def transfers(design: Design, role: str) -> int:
    return beats(design.ports, role) if design.is_stream else 1


def to_words(design: Design, role: str, arrays: Sequence[np.ndarray]) -> list[int]:
    """Each transfer of a call, with the ports side by side and the first lowest. On a stream, the end is marked."""
    words, offset = [0] * transfers(design, role), 0
    for port, array in zip((port for port in design.ports if port.role == role), arrays, strict=True):
        for i, part in enumerate(np.ravel(array) if design.is_stream else [array]):
            words[i] |= port.pack(part) << offset
        offset += _width(design, port) * bool(port.size)
    if design.is_stream and role == "output":
        words[-1] |= 1 << offset
    return words


def from_words(design: Design, words: Sequence[int]) -> list[np.ndarray]:
    results, offset = [], 0
    for port in (port for port in design.ports if port.role == "output"):
        bits = _width(design, port) * bool(port.size)
        parts = [word >> offset & (1 << bits) - 1 for word in words]
        results.append(port.unpack(sum(part << i * bits for i, part in enumerate(parts[: port.size]))))
        offset += bits
    return results


def word_bits(design: Design, role: str) -> int:
    return sum(_width(design, port) for port in wired(design.ports, role)) + (design.is_stream and role == "output")


def connections(design: Design, given: str = "given", got: str = "got") -> str:
    found = []
    for role, word in (("input", given), ("output", got)):
        offset = 0
        for port in wired(design.ports, role):
            found.append(f".{design.identifier(port.name)}({word}[{offset} +: {_width(design, port)}])")
            offset += _width(design, port)
    found += [f".out_last({got}[{offset}])"] * design.is_stream
    return "".join(f",\n    {text}" for text in found)


def _testbench(design: Design, calls: int, purpose: str, script: Sequence[str]) -> str:
    per_call = 8 * (design.facts.latency or _UNBOUNDED_CLOCKS // 8) + 8 * (design.facts.interval or 0)
    counts = {f"{side}_beats": transfers(design, f"{side}put") for side in ("in", "out")}
    no_results = [] if word_bits(design, "output") else ["assign got = 0;"]
    return fill(
        "testbench.v",
        name=design.name,
        module=design.identifier(design.name),
        purpose=purpose,
        **counts,
        **{f"{side}_bits": max(word_bits(design, f"{side}put"), 1) for side in ("in", "out")},
        calls=calls,
        patience=min(calls * (per_call + 8 * sum(counts.values())) + 1000, 2**31 - 1),
        connections=connections(design),
        script="\n".join(f"  {line}" for line in [*no_results, *script]),
    )


def self_checking(design: Design, vectors: Vectors) -> str:
    calls = vectors.calls
    inputs = [word for call in calls for word in to_words(design, "input", call.inputs)]
    outputs = [word for call in calls for word in to_words(design, "output", call.outputs)]
    starts = [i for i, call in enumerate(calls) if call.reset or not i]
    bits = {role: max(word_bits(design, role), 1) for role in ("input", "output")}
    script = [
        "reg [OUT_BITS-1:0] expected [0:CALLS*OUT_BEATS-1];",
        "task check(input with_stalls);",
        "  begin",
        *(f"    restart; run({first}, {last}, with_stalls);" for first, last in zip(starts, [*starts[1:], len(calls)])),
        "    for (i = 0; i < CALLS * OUT_BEATS; i = i + 1) if (outputs[i] !== expected[i]) begin",
        "      wrong = wrong + 1;",
        '      $display("call %0d gives %h, and JAX gives %h", i / OUT_BEATS, outputs[i], expected[i]);',
        "    end",
        "  end",
        "endtask",
        "initial begin",
        *(f"  inputs[{i}] = {bits['input']}'h{word:x};" for i, word in enumerate(inputs)),
        *(f"  expected[{i}] = {bits['output']}'h{word:x};" for i, word in enumerate(outputs)),
        "  check(0);",
        '  $display("latency %0d clocks; %0d calls in %0d clocks", latency, last - first, clocks - started + 1);',
        "  check(1);",
        '  if (wrong != 0) $fatal(1, "FAIL: %0d transfers differ from JAX\'s", wrong);',
        *['  $fatal(1, "REFUSED: every expected value is 0");'] * vectors.prove_nothing,
        '  $display("PASS");',
        "  $finish;",
        "end",
    ]
    return _testbench(design, len(calls), "It prints PASS if every result is JAX's.", script)


def one_call(design: Design) -> str:
    """It reads inputs.hex and state.hex, and makes the call twice: to time it, and then with stalls."""
    names = design.facts.state_names
    script = [
        f"reg [{STATE_BITS - 1}:0] state [0:{max(len(names), 1) - 1}];",
        "task call(input with_stalls);",
        "  begin",
        "    restart;",
        *(f"    dut.{name} = state[{i}];" for i, name in enumerate(names)),
        "    run(0, 1, with_stalls);",
        '    $display("latency %0d", latency);',
        '    for (i = 0; i < OUT_BEATS; i = i + 1) $display("output %h", outputs[i]);',
        *(f'    $display("state %h", dut.{name});' for name in names),
        "  end",
        "endtask",
        "initial begin",
        '  $readmemh("inputs.hex", inputs);',
        '  $readmemh("state.hex", state);',
        "  call(0);",
        "  call(1);",
        "  $finish;",
        "end",
    ]
    return _testbench(design, 1, "It makes one call.", script)
