"""The flags that stand for the options of barejax.compile, under the same names."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

_UNITS = {"": 1, "k": 2**10, "m": 2**20}


def _byte_count(text: str) -> int:
    parts = re.fullmatch(r"([0-9]+)(?:([km])(?:i?b)?)?", text.lower())
    if not parts:
        raise ArgumentTypeError(f"{text!r} is not a number of bytes such as 4096 or 4K")
    return int(parts[1]) * _UNITS[parts[2] or ""]


def _seconds(text: str) -> float:
    parts = re.fullmatch(r"([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?) ?([muµμn]?)s", text)
    if not parts:
        raise ArgumentTypeError(f"{text!r} is not a time with its unit, such as 250us, 1.5ms or 2s")
    return float(parts[1]) / {"": 1, "m": 1e3, "n": 1e9}.get(parts[2], 1e6)


def _integers(text: str) -> list[int]:
    if not re.fullmatch(r"[0-9]+(, ?[0-9]+)*,?", text):
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers such as 0,1")
    return [int(word) for word in text.split(",") if word]


def _pair(text: str, example: str, value: str = ".+") -> tuple[str, str]:
    parts = re.fullmatch(rf"([\w-]+)=({value})", text)
    if not parts:
        raise ArgumentTypeError(f"{text!r} is not of the form {example}")
    return parts[1], parts[2]


def _variant(text: str) -> tuple[str, list[int]]:
    name, sizes = _pair(text, "n=8,16,32")
    return name, _integers(sizes)


def _bound(text: str) -> tuple[str, int]:
    name, size = _pair(text, "n=64", "[0-9]+")
    return name, int(size)


def _flag(help: str, metavar: str | None = None, **settings: object) -> dict[str, Any]:
    return {"help": help, **({"metavar": metavar} if metavar else {}), **settings}


_MANY: dict[str, Any] = {"action": "extend", "nargs": "+"}
_GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "machine": {
        "--target": _flag("a name from `barejax targets`, a triple, or a target file"),
        "--board": _flag("a name from `barejax boards`, or a board file; it implies the target"),
        "--cpu": _flag("for a triple that several cores share, such as cortex-m4"),
        "--float-abi": _flag("default: hard where there is an FPU", choices=("hard", "softfp", "soft")),
        "--reserve-ram": _flag("RAM that the rest of the firmware needs, such as 4K", "BYTES", type=_byte_count),
        "--reserve-flash": _flag("flash that the rest of the firmware needs", "BYTES", type=_byte_count),
    },
    "program": {
        "--name": _flag("starts every file name and C symbol"),
        "--state": _flag("arguments that the first results update in place", "I,J", type=_integers, **_MANY),
        "--variants": _flag("one version for each size of a dimension", "n=8,16", type=_variant, **_MANY),
        "--bounds": _flag("one version for every size up to a bound", "n=64", type=_bound, **_MANY),
        "--optimize": _flag("default: speed", choices=("speed", "size", "memory")),
        "--strict": _flag("do not fuse or reorder floating-point operations", action="store_true", default=None),
        "--precision": _flag("turn a float64 program into a float32 one", choices=("f32",)),
        "--checks": _flag("end a call at the first NaN or infinity, and name its line", choices=("nan",)),
        "--max-iterations": _flag("a bound for loops that have none", "N", type=int),
        "--deadline": _flag("fail unless every call ends within this time on the board", "250us", type=_seconds),
        "--tape-bytes": _flag("room for a gradient through a loop of unknown length", "BYTES", type=_byte_count),
        "--pass": _flag(
            "run an MLIR pass, or file.py:function, at a stage",
            "STAGE=PASS",
            type=lambda text: _pair(text, "STAGE=PASS"),
            action="append",
            dest="passes",
        ),
        "--c-source": _flag("C that defines external functions", "FILE", action="append", dest="c_sources"),
    },
    "integer arithmetic": {
        "--quantize": _flag("a model's activations; default: int8", choices=("int8", "int16"), nargs="?", const="int8"),
        "--integer-ports": _flag("a quantised model takes and gives integers", action="store_true", default=None),
        "--fixed-point": _flag("the word length", "BITS", type=int),
        "--count-saturation": _flag("count the values that saturate in fixed point", action="store_true", default=None),
        "--calibration": _flag("samples that set the ranges, given like --input", "FILE", **_MANY),
    },
    "FPGA": {
        "--clock": _flag("the clock period", "NS", type=float),
        "--uncertainty": _flag("the margin on the clock period", "NS", type=float),
        "--interval": _flag("cycles between the starts of two calls", "N", type=int),
        "--reuse": _flag("products that share one multiplier", "N", type=int),
        "--interface": _flag("the ports of the block", choices=("plain", "axi-lite", "axi-stream")),
        "--part": _flag("the FPGA, where no board names it"),
    },
    "quantum": {
        "--qpu": _flag("the QPU driver; default: the simulator in the firmware", "DRIVER"),
        "--gates": _flag("the gates that the QPU has", "RX,RZ,CZ", type=lambda text: re.split(", ?", text)),
        "--seed": _flag("for the simulator, and for inputs that are drawn at random", "N", type=int),
    },
}
_HLS_FIELDS = ("clock", "uncertainty", "interval", "reuse", "interface", "part")


def add_option_flags(parser: ArgumentParser) -> None:
    for title, flags in _GROUPS.items():
        group = parser.add_argument_group(title)
        for flag, settings in flags.items():
            group.add_argument(flag, **settings)


def given_options(arguments: Namespace) -> dict[str, Any]:
    """The options that were given. `passes` and `calibration` are still text."""
    names = [s.get("dest", flag[2:].replace("-", "_")) for flags in _GROUPS.values() for flag, s in flags.items()]
    options = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
    if "state" in options:
        options["state"] = tuple(position for positions in options["state"] for position in positions)
    for name in {"variants", "bounds"} & options.keys():
        options[name] = dict(options[name])
    if hls := {name: options.pop(name) for name in _HLS_FIELDS if name in options}:
        from barejax.backends.hls.options import HlsOptions

        options["hls"] = HlsOptions(**hls)
    return options
