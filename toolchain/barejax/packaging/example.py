"""The example main, sketch and platformio.ini: starting points that belong to the user."""

from collections.abc import Mapping

from barejax.deploy.library.c_header import c_dimension_names, c_length, c_type, macro_prefixes
from barejax.deploy.library.c_object import class_name
from barejax.registry import Board
from barejax.support.names import struct_name
from barejax.support.signature import Signature

PLATFORM_FOLDER = "barejax_platform"


def _method_call(entry: Signature) -> tuple[str, str]:
    """The method's buffers, and a statement that calls it on them."""
    prefixes, leaves = macro_prefixes(entry), entry.arguments + entry.outputs
    members = "".join(f"        {c_type(x.dtype)} {x.name}[{max(c_length(x), 1)}];\n" for x in leaves)
    arguments = ["&buffers.self", *(f"{prefixes[dimension]}_MAX" for dimension in c_dimension_names(entry))]
    arguments += [*(f"buffers.{entry.symbol}.{x.name}" for x in leaves), "&buffers.workspace"]
    call = f"{entry.symbol}({', '.join(arguments + ['qpu'] * (entry.qubits is not None))})"
    buffers = f"    struct {{\n{members}    }} {entry.symbol};\n" * bool(leaves)
    return buffers, f"    status = status == BAREJAX_OK ? {call} : status;\n"


def _object_code(signature: Signature) -> str:
    name = signature.name
    members, calls = map("".join, zip(*map(_method_call, signature.entries)))
    return f"""\
static struct {{
    {struct_name(name)} self;
{members}    {name}_workspace_t workspace;
}} buffers;

void example_reset(void) {{
    {name}_init(&buffers.self);
}}

/* Calls each method once. In C++, barejax::{class_name(signature)} keeps the state and the workspace for you. */
int32_t example_step({"void" if signature.qubits is None else "const struct barejax_qpu *qpu"}) {{
    int32_t status = BAREJAX_OK;
{calls}    return status;
}}
"""


def _calling_code(signature: Signature) -> str:
    """Buffers, and functions that call the program on them. It is both C and C++."""
    if signature.methods:
        return _object_code(signature)
    name, prefixes = signature.name, macro_prefixes(signature)
    leaves = signature.inputs + signature.outputs
    members = "".join(
        f"    {c_type(leaf.dtype)} {leaf.name}[{f'{prefixes[leaf.name]}_LENGTH' if c_length(leaf) else 1}];\n"
        for leaf in leaves
    )
    arguments = [f"{prefixes[dimension]}_MAX" for dimension in c_dimension_names(signature)]
    arguments += [*(f"buffers.{leaf.name}" for leaf in leaves), "&buffers.workspace"]
    quantum = signature.qubits is not None
    states = ", ".join(f"buffers.{leaf.name}" for leaf in signature.states)
    reset = f"void example_reset(void) {{\n    {name}_init({states});\n}}\n\n" if states else ""
    return f"""\
static struct {{
{members}    {name}_workspace_t workspace;
}} buffers;

{reset}/* Fill the inputs, call this, and use the results if it returns BAREJAX_OK. */
int32_t example_step({"const struct barejax_qpu *qpu" if quantum else "void"}) {{
    return {name}_run({", ".join(arguments + ["qpu"] * quantum)});
}}
"""


def main_file(board: Board, includes: str, body: str, call: str) -> tuple[str, str]:
    """The name and text of a main file that makes `call` over and over."""
    if board.firmware:
        return "main.c", f"{includes}\n{body}int main(void) {{\n    for (;;) {{\n        {call};\n    }}\n}}\n"
    functions = f"void setup() {{\n    Serial.begin({board.baud});\n}}\n\nvoid loop() {{\n    {call};\n}}\n"
    return "main.cpp", f"#include <Arduino.h>\n\n{includes}\n{body}{functions}"


def project_main(signature: Signature, board: Board) -> tuple[str, str]:
    includes = f'#include "barejax_service.h"\n#include "{signature.name}.h"\n'
    body = f"/* How your own code calls {signature.name}. These take no memory until it does. */\n"
    body += f"{_calling_code(signature)}\n/* As it stands, this answers `barejax flash` and `barejax run --port`. */\n"
    return main_file(board, includes, body, "barejax_link_poll(&barejax_service)")


def sketch(signature: Signature) -> str:
    return f"""\
#include <{signature.name}.h>

{_calling_code(signature)}
void setup() {{
    Serial.begin(115200);{"" if not signature.states else chr(10) + "    example_reset();"}
}}

void loop() {{
    unsigned long start = micros();
    long status = example_step();
    unsigned long elapsed = micros() - start;
    Serial.print("status ");
    Serial.print(status);
    Serial.print(", microseconds ");
    Serial.println(elapsed);
    delay(1000);
}}
"""


def environment(board: Board, emulated: bool) -> str:
    """The name of the [env:...] section."""
    name = "".join(letter if letter.isascii() and letter.isalnum() or letter == "-" else "_" for letter in board.name)
    return "qemu" if emulated else name


def is_only_emulated(board: Board) -> bool:
    """QEMU's own machines have no clock, as no hardware exists."""
    return board.qemu is not None and board.clock_hz is None


def _options(options: Mapping[str, str | None]) -> str:
    """Further lines of a value are indented, or each would start an option of its own."""
    return "".join("\n    ".join(f"{key} = {value}".splitlines()) + "\n" for key, value in options.items())


def platformio_ini(board: Board) -> str:
    common = f"monitor_speed = {board.baud}\ntest_speed = {board.baud}\ntest_framework = custom\n"
    hardware = f"[env:{environment(board, emulated=False)}]\n"
    if not board.firmware:
        assert board.platformio
        ids = board.platformio
        options = {"platform": ids.platform, "board": ids.id, "framework": ids.framework} | ids.options
        return hardware + _options(options) + common
    command = board.platformio and board.platformio.upload_command
    hardware += "upload_protocol = custom\n" + (f"upload_command = {command}\n" if command else "; upload_command =\n")
    hardware += _options(board.platformio.options) if board.platformio else ""
    sections = ["[env:qemu]\nupload_protocol = qemu\n"] * bool(board.qemu) + [hardware] * (not is_only_emulated(board))
    return f"""\
[platformio]
default_envs = {environment(board, emulated=bool(board.qemu))}
; These keep the links to the local platform out of the folders that all projects share.
platforms_dir = .pio/platforms
packages_dir = .pio/packages

[env]
platform = symlink://${{PROJECT_DIR}}/{PLATFORM_FOLDER}
platform_packages = platformio/tool-scons@symlink://${{PROJECT_DIR}}/{PLATFORM_FOLDER}/scons
board = {environment(board, emulated=False)}
{common}
{chr(10).join(sections)}"""
