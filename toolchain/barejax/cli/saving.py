"""`--save`: the results of every sample, as a .npz or a .csv file."""

import csv
import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from barejax.deploy.library import write_files
from barejax.errors import CompileError


def _npz(results: Mapping[str, np.ndarray]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # numpy.savez cannot take a result named `file`
        for name, array in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return content.getvalue()


def _csv(results: Mapping[str, np.ndarray]) -> bytes:
    """A row for each sample, with headings that `--input` reads back. Floats have the fewest digits that do."""
    columns: dict[str, np.ndarray] = {}
    for name, array in results.items():
        for index in np.ndindex(array.shape[1:]):
            heading, values = name + "".join(f"[{i}]" for i in index), array[:, *index]
            if array.dtype.kind == "c":
                columns |= {f"{heading}.real": values.real, f"{heading}.imag": values.imag}
            else:
                columns[heading] = values.astype(np.uint8) if array.dtype == bool else values
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*(map(str, x) for x in columns.values()))])
    return text.getvalue().encode()


def save_results(results: Mapping[str, Sequence[np.ndarray]], file: Path) -> None:
    arrays = {}
    for name, samples in results.items():
        if len({sample.shape for sample in samples}) > 1:
            raise CompileError(f"cannot save {name}, whose shape differs from sample to sample")
        array = np.stack(samples)
        arrays[name] = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    write_files({file.name: (_csv if file.suffix.lower() == ".csv" else _npz)(arrays)}, file.parent)
