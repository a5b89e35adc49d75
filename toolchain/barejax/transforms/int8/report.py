"""What quantisation changed, and by how much."""

import math
from dataclasses import dataclass

from barejax.locations import Location
from barejax.support.text import table


@dataclass(frozen=True)
class Deviation:
    """How far a quantised tensor is from the float one, over the calibration inputs."""

    name: str
    location: Location | None
    max_error: float
    rms_error: float
    rms_value: float

    @property
    def snr_db(self) -> float:
        if not self.rms_error:
            return math.inf
        return 20 * math.log10(self.rms_value / self.rms_error) if self.rms_value else -math.inf


@dataclass(frozen=True)
class QuantizationReport:
    outputs: tuple[Deviation, ...]
    layers: tuple[Deviation, ...]  # each includes the error of the layers before it
    float_products: tuple[str, ...]  # where a convolution or a matrix product stayed in float
    samples: int

    @property
    def max_error(self) -> float:
        """The largest absolute error of any output."""
        return max((output.max_error for output in self.outputs), default=0.0)

    def __str__(self) -> str:
        rows = [
            (d.name, str(d.location or ""), f"{d.max_error:.3g}", f"{d.rms_error:.3g}", f"{d.snr_db:.1f}")
            for d in self.layers + self.outputs
        ]
        errors = table(("", "line", "max error", "RMS error", "SNR dB"), rows, left=2)
        notes = [f"left in float: {place}" for place in self.float_products]
        return "\n".join([f"int8 against float, over {self.samples:,} calibration inputs", errors, *notes])
