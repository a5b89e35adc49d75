"""What fixed point did to a program: its formats, its error and its saturation."""

from __future__ import annotations

from dataclasses import dataclass

from barejax.support.text import table


@dataclass(frozen=True)
class TensorFormat:
    name: str
    source: str  # file and line
    integer_bits: int  # with the sign, as in ap_fixed<word length, integer_bits>
    fraction_bits: int
    largest: float  # in calibration
    saturated: int  # elements, in calibration


@dataclass(frozen=True)
class ResultError:
    name: str
    largest: float
    rms: float


@dataclass(frozen=True)
class FixedPointReport:
    word_length: int
    samples: int
    formats: tuple[TensorFormat, ...]
    errors: tuple[ResultError, ...]

    def __str__(self) -> str:
        formats = [
            (f.name, f.source, f"Q{f.integer_bits}.{f.fraction_bits}", f"{f.largest:.4g}", f"{f.saturated:,}")
            for f in self.formats
        ]
        errors = [(error.name, f"{error.largest:.3g}", f"{error.rms:.3g}") for error in self.errors]
        return "\n".join(
            [
                f"Fixed point: {self.word_length} bits. Measured on the {self.samples:,} calibration samples:",
                table(("tensor", "source", "format", "largest", "saturated"), formats, left=3, indent="  "),
                table(("error against float", "largest", "RMS"), errors, indent="  "),
            ]
        )
