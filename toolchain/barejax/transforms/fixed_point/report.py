"""What fixed point did to a program: its formats, its error, its saturation, and where the error comes from."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

from barejax.support.text import table

_MOST_ROWS = 30


@dataclass(frozen=True)
class TensorFormat:
    name: str
    source: str  # file and line
    integer_bits: int  # with the sign, as in ap_fixed<word length, integer_bits>
    fraction_bits: int  # of the largest elements
    largest: float  # in calibration
    saturated: int  # elements, in calibration
    finest_fraction_bits: int  # more than `fraction_bits` if the elements have formats of their own

    @property
    def text(self) -> str:
        extra = self.finest_fraction_bits - self.fraction_bits
        finest = f" to Q{self.integer_bits - extra}.{self.finest_fraction_bits}" if extra else ""
        return f"Q{self.integer_bits}.{self.fraction_bits}{finest}"


@dataclass(frozen=True)
class ResultError:
    name: str
    largest: float
    rms: float
    snr_db: float  # infinite if there is no error


@dataclass(frozen=True)
class Loss:
    source: str  # file and line, or a port
    text: str  # the line itself
    share: float  # of the power of the results' error


@dataclass(frozen=True)
class FixedPointReport:
    word_length: int
    samples: int
    formats: tuple[TensorFormat, ...]
    errors: tuple[ResultError, ...]
    losses: tuple[Loss, ...]  # the largest first

    @property
    def snr_db(self) -> float:
        """Of the worst result."""
        return min((error.snr_db for error in self.errors), default=math.inf)

    def as_dict(self) -> dict[str, object]:
        fields = dataclasses.asdict(self)
        for error in fields["errors"]:
            error["snr_db"] = error["snr_db"] if math.isfinite(error["snr_db"]) else None
        return fields

    def __str__(self) -> str:
        shown = [row for i, row in enumerate(self.formats) if i < _MOST_ROWS or row.saturated]
        formats = [(f.name, f.source, f.text, f"{f.largest:.4g}", f"{f.saturated:,}") for f in shown]
        errors = [(e.name, f"{e.largest:.3g}", f"{e.rms:.3g}", f"{e.snr_db:.1f} dB") for e in self.errors]
        lines = [
            f"Fixed point: {self.word_length} bits. Measured on the {self.samples:,} calibration samples:",
            table(("tensor", "source", "format", "largest", "saturated"), formats, left=3, indent="  "),
        ]
        if len(shown) < len(self.formats):
            lines.append(f"  and {len(self.formats) - len(shown):,} more, in report.fixed_point.formats")
        lines.append(table(("error against float", "largest", "RMS", "signal to noise"), errors, indent="  "))
        for loss in self.losses[:1]:
            lines.append(f"  loses most: {loss.source}, with {loss.share:.0%} of the rounding error")
            lines += [f"    {loss.text}"] * bool(loss.text)
        return "\n".join(lines)
