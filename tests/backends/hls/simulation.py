"""Build and run the testbench of a saved project."""

import subprocess

from tests.backends.c.harness import build

# The part of AMD's headers that the wrapper uses.
STREAM_HEADERS = {
    "hls_stream.h": """#pragma once
#include <deque>
namespace hls { template <typename T> struct stream {
    std::deque<T> beats;
    T read() { T beat = beats.at(0); beats.pop_front(); return beat; }
    void write(const T &beat) { beats.push_back(beat); }
    bool empty() const { return beats.empty(); }
}; }""",
    "ap_axi_sdata.h": """#pragma once
template <int N> struct ap_uint {
    unsigned long long bits = 0;
    void operator=(unsigned long long value) { bits = value & (~0ull >> (64 - N)); }
    unsigned long long to_uint64() const { return bits; }
    bool operator!=(unsigned other) const { return bits != other; }
};
template <int N, int, int, int> struct ap_axiu { ap_uint<N> data; ap_uint<N / 8> keep, strb; ap_uint<1> last; };""",
}


def simulate(folder, compiler="gcc", name="f"):
    """What Vitis does for csim_design."""
    if (folder / f"{name}_axis.cpp").exists():
        for header, text in STREAM_HEADERS.items():
            (folder / header).write_text(text)
        quiet = ["-Wno-unknown-pragmas", "-Wno-unused-label", "-I."]
        files = [f"{name}_axis.cpp", f"{name}_axis_tb.cpp", "-x", "c", f"{name}.c"]
        program = build("g++", folder, *quiet, *files)
    else:
        program = build(compiler, folder, "-std=c99", "-pedantic", "-O1", f"{name}.c", f"{name}_tb.c")
    return subprocess.run([program], capture_output=True, text=True, timeout=60)
