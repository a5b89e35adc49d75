"""Files as people save them give the clean file's numbers, or a message that names what is unclear."""

import contextlib
import io
import zipfile

import numpy as np
import pytest
import soundfile

from barejax import CompileError
from barejax.driver.inputs import formats
from barejax.driver.inputs.arguments import Slot, read_arguments
from barejax.support.signature import Leaf

TABLE = np.float32([[0.25, -1.5, 1234.5], [2, 0.001, -7.75]])
CLEAN = "0.25,-1.5,1234.5\n2,0.001,-7.75\n"
GERMAN = "0,25;-1,5;1234,5\n2;0,001;-7,75\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", shape=None, dtype="float32", decimal=None, **quantisation):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        leaf = None if shape is None else Leaf("x", shape, np.dtype(dtype), **quantisation)
        arguments = read_arguments([str(tmp_path / name)], [Slot("x", leaf, is_fixed=bool(leaf))], decimal=decimal)
        read.notes = " ".join(arguments.notes)
        return arguments.slots[0].values

    return read


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def wav(frames, subtype="PCM_16", format="WAV", endian="FILE"):
    stream = io.BytesIO()
    soundfile.write(stream, frames, 16_000, subtype, endian, format)
    return stream.getvalue()


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": '"0,25","-1,5","1234,5"\n2,"0,001","-7,75"',
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "latin-1 header": ("x (µT);y (°);z\n" + GERMAN).encode("latin-1"),
    "title, header and units": "Run 3, 12 May\n\ntime,y,z\n,g,g\n" + CLEAN,
    "title with a number": "Rate,100\n" + CLEAN,
    "empty rows and trailing separators": "\n,,\n" + CLEAN.replace("\n", ",\n,,,\n\n"),
    "excel's hint": "sep=;\n" + GERMAN,
    "comments": "# 1,2,3\n" + CLEAN + "# end",
    "pandas": ",0,1,2\n0,0.25,-1.5,1234.5\n1,2,0.001,-7.75\n",
    "typeset": CLEAN.replace("-", "\u2212").replace("0.001", "+1E\u221203"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_as_people_save_it(read, form):
    np.testing.assert_array_equal(read(SAME_TABLE[form]), TABLE[None], strict=True)
    np.testing.assert_array_equal(read(SAME_TABLE[form], shape=(3,)), TABLE, strict=True)


def test_what_is_ambiguous_is_settled_by_a_shape_a_header_or_the_flag(read):
    with pytest.raises(CompileError, match=r"ambiguous: line 1, '1,5'.*\n.*--decimal"):
        read("1,5\n2,25\n3,5\n")
    assert read("1,5\n2,25\n3,5\n", shape=(3,)).tolist() == [[1.5, 2.25, 3.5]]
    assert read("1,5\n2,25\n3,5\n", shape=(2,)).tolist() == [[1, 5], [2, 25], [3, 5]]
    assert read("a,b\n1,5\n2,25\n").tolist() == [[[1, 5], [2, 25]]]
    assert read("1,5\n2,25\n", decimal=",").tolist() == [[1.5, 2.25]]
    with pytest.raises(CompileError, match="ambiguous"):
        read("1,250;2,500\n", shape=(2,))
    assert read("1,250;2,500\n", decimal=",").tolist() == [[1.25, 2.5]]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        ("a,b,c\n", "no line holds only numbers"),
        ("1.0,oops,3.0\n" + CLEAN, "line 1, column 2: 'oops' is not a number"),
        ("n/a,2.0,3.0\n" + CLEAN, "line 1, column 1: 'n/a' is not a number"),
        (CLEAN + "#N/A,2,3\n", "line 3, column 1: '#N/A' is not a number"),
        (CLEAN + "1,,3\n", "line 3, column 2: the cell is empty"),
        (CLEAN + "1,2\n", "line 3 has 2 values, and the lines before it have 3"),
        ("0,1,2\n0.5,0.5,0.5\n", "data or a header of column numbers"),
        ("1e39,0,0\n", "1e\\+39 at row 1, column 1, which x cannot hold as float32"),
        ("1.5,2.5\n", r"1 rows of 2 values, which is neither one sample nor several for x, f32\[3\]"),
        (npy(TABLE), "is not text"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(read, content, message):
    with pytest.raises(CompileError, match=message):
        read(content, shape=(3,))


def test_integers_are_exact_or_refused(read):
    assert read("9007199254740993\n", shape=(), dtype="int64").tolist() == [2**53 + 1]
    for cell in ("128", "1.5", "nan"):
        with pytest.raises(CompileError, match="cannot hold as int8"):
            read(f"1\n{cell}\n", shape=(2,), dtype="int8")


def test_real_values_are_quantised_and_whole_ones_are_taken_as_stored(read):
    quantised = {"shape": (3,), "dtype": "int8", "scale": 0.5, "zero_point": 10}
    assert read("1.0\n-0.25\n100\n", **quantised).tolist() == [[12, 9, 127]]
    assert "1 values lie outside" in read.notes
    assert read("1\n-2\n100\n", **quantised).tolist() == [[1, -2, 100]]
    assert "already quantised" in read.notes


@pytest.mark.parametrize(
    "array", [TABLE, np.asfortranarray(TABLE), TABLE.astype(">f4"), np.asfortranarray(TABLE, ">f8")]
)
def test_npy_in_either_order_and_endianness(read, array):
    values = read(npy(array), "data.npy")
    np.testing.assert_array_equal(values, TABLE[None], strict=True)
    assert values.flags.c_contiguous


def test_nothing_is_unpickled_or_allocated_on_a_headers_word(read, monkeypatch):
    with pytest.raises(CompileError, match="holds Python objects"):
        read(npy(np.array([{}, 1], object)), "data.npy")
    with pytest.raises(CompileError, match="truncated"):
        read(npy(TABLE).replace(b"(2, 3), }" + b" " * 12, b"(2000000000000, 3), }"), "data.npy")
    monkeypatch.setattr(formats, "MAX_BYTES", 10_000)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy(np.zeros(100_000)))
    for content, name in [(stream.getvalue(), "data.npz"), ("1\n" * 10_000, "data.csv")]:
        with pytest.raises(CompileError, match="limit"):
            read(content, name)


PCM = (np.arange(-128, 128) * 256).astype(np.int16)
ENCODINGS = [(subtype, "WAV", "FILE") for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")]


@pytest.mark.parametrize("encoding", [*ENCODINGS, ("PCM_24", "WAVEX", "FILE"), ("PCM_16", "WAV", "BIG")])
def test_wav_in_any_encoding(read, encoding):
    content = wav(PCM if "PCM" in encoding[0] else PCM / 32768, *encoding)
    np.testing.assert_array_equal(read(content, "a.WAV"), np.float32(PCM / 32768)[None], strict=True)
    np.testing.assert_array_equal(read(content, "a.wav", (100,), "int16"), PCM[:200].reshape(2, 100), strict=True)
    assert "left out the last 56 values" in read.notes


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW"])
def test_companded_wav(read, subtype):
    np.testing.assert_allclose(read(wav(PCM[1:], subtype), "a.wav")[0], PCM[1:] / 32768, rtol=0.04, atol=1e-3)


def test_wav_channels_and_truncation(read):
    stereo = np.stack([PCM, PCM[::-1]], axis=1)
    np.testing.assert_array_equal(read(wav(stereo), "a.wav", (64, 2), "int16"), stereo.reshape(4, 64, 2))
    with pytest.raises(CompileError, match="256 frames of 2 channel"):
        read(wav(stereo), "a.wav", (64,))
    with pytest.raises(CompileError, match="truncated"):
        read(wav(PCM)[:-100], "a.wav")


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.npz", "a.wav"])
def test_damaged_files_give_numbers_or_a_compile_error(read, name):
    packed = io.BytesIO()
    np.savez_compressed(packed, TABLE)
    whole = {
        "a.csv": f"x;y;z\n{GERMAN}".encode(),
        "a.npy": npy(TABLE),
        "a.npz": packed.getvalue(),
        "a.wav": wav(PCM[:9]),
    }
    generator, accepted = np.random.default_rng(0), 0
    for _ in range(400):
        content = bytearray(whole[name])
        for position in generator.integers(len(content), size=generator.integers(1, 4)):
            content[position] = generator.choice([generator.integers(256), *b'\0\xff,;"-e.\n'])
        with contextlib.suppress(CompileError):
            assert read(bytes(content[: generator.choice([len(content)] * 3 + [position])]), name, (3,)).shape[1:] == (
                3,
            )
            accepted += 1
    assert 0 < accepted < 400
