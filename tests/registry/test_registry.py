import re

import llvmlite.binding as llvm
import pytest

from barejax import CompileError
from barejax.registry import all_boards, all_targets, find_board, find_target

PROCESSORS = [target.name for target in all_targets() if not target.is_host]
BOARD = 'version = 1\ntarget = "cortex-m7"\nflash_bytes = 1024\nram_bytes = 512\n'


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("thumbv6m-none-eabi", {}, ("cortex-m0plus", "soft", "none")),
        ("thumbv7em-none-eabihf", {}, ("cortex-m4f", "hard", "single")),
        ("thumbv7em-unknown-none-eabihf", {"cpu": "cortex-m7"}, ("cortex-m7", "hard", "single")),
        ("thumbv7em-none-eabi", {}, ("cortex-m4f", "soft", "none")),
        ("thumbv7em-none-eabi", {"float_abi": "softfp"}, ("cortex-m4f", "softfp", "single")),
        ("thumbv8m.main-none-eabihf", {}, ("cortex-m33", "hard", "single")),
        ("arm-none-eabi", {"cpu": "cortex-m4"}, ("cortex-m4f", "hard", "single")),
        ("arm-none-eabi", {"board": "teensy41"}, ("cortex-m7", "hard", "double")),
        ("riscv32-unknown-elf", {}, ("rv32imac", "soft", "none")),
        ("riscv32-unknown-elf", {"cpu": "rv32imafc"}, ("rv32imafc", "hard", "single")),
        ("x86_64-unknown-linux-gnu", {}, ("host", "hard", "double")),
        (None, {"board": "nrf52840_dk"}, ("cortex-m4f", "softfp", "single")),
        (None, {"board": "disco_f100rb"}, ("cortex-m3", "soft", "none")),
        (None, {"board": "esp32dev"}, ("c", "hard", "single")),
        ("arm-none-eabi", {"cpu": "cortex-m85"}, ("cortex-m85", "hard", "double")),
        ("riscv32-unknown-elf", {"cpu": "hazard3"}, ("rv32imacb", "soft", "none")),
        (None, {"board": "pico2"}, ("cortex-m33", "softfp", "single")),
        (None, {"board": "pico2-riscv"}, ("rv32imacb", "soft", "none")),
        ("c", {"board": "pico"}, ("c", "soft", "none")),
    ],
)
def test_names_resolve(name, options, expected):
    if expected[0] == "host" and not find_target("host").llvm_triple.startswith("x86_64-unknown-linux"):
        pytest.skip("this is another host")
    target = find_target(name, **options)
    assert (target.name, target.float_abi, target.fpu) == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cortex-m4", {}, "did you mean cortex-m4f"),
        (None, {"board": "microbt"}, "did you mean microbit"),
        (None, {}, "give a target or a board"),
        (7, {}, "by its name or by the path"),
        ("arm-none-eabi", {}, "needs a CPU.*cortex-m55"),
        ("thumbv6m-none-eabi", {"cpu": "cortex-m4"}, "has no CPU 'cortex-m4'"),
        ("cortex-m3", {"float_abi": "hard"}, "has no FPU"),
        ("cortex-m4f", {"float_abi": "firm"}, "unknown float ABI"),
        ("thumbv7em-none-eabihf", {"float_abi": "soft"}, "means the hard float ABI"),
        ("cortex-m3", {"board": "pico"}, "has the target cortex-m0plus"),
        ("absent.toml", {}, "cannot read the target file"),
    ],
)
def test_bad_choices_are_explained(name, options, message):
    with pytest.raises(CompileError, match=message):
        find_target(name, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOARD.replace("ram_bytes", "ram_byte"), "unknown key 'ram_byte'; did you mean 'ram_bytes'"),
        (BOARD.replace("512", '"512K"'), "'ram_bytes' must be an integer, not '512K'"),
        (BOARD.replace("512", "true"), "'ram_bytes' must be an integer"),
        (BOARD.replace("512", "-1"), "'ram_bytes' must not be negative"),
        (BOARD.replace("ram_bytes = 512", ""), "'ram_bytes' is missing"),
        (BOARD.replace("version = 1", "version = 2"), "reads version 1"),
        (BOARD.replace("version = 1", ""), "'version' is missing"),
        (BOARD + 'fpu = "quad"', "'fpu' must be one of"),
        (BOARD + "[firmware]\nflash_origin = 0", "'firmware.ram_origin' is missing"),
        (BOARD + "aliases = [1]", r"'aliases\[0\]' must be a string"),
        (BOARD + "[flash]\nwait_states = 1\nline_bytes = 0", "'flash.line_bytes' must be a power of two"),
        (BOARD + "oops\n", "line 5"),
    ],
)
def test_a_faulty_file_names_its_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(CompileError, match=f"mine.toml: .*{message}"):
        find_board(tmp_path / "mine.toml")


def test_users_files_are_found_on_the_search_path(tmp_path, monkeypatch):
    for folder in ("boards", "targets"):
        (tmp_path / folder).mkdir()
    (tmp_path / "targets/my-core.toml").write_text(find_target("cortex-m7").file.read_text().replace("= 14", "= 12"))
    text = BOARD.replace("cortex-m7", "my-core") + 'fpu = "double"\n'
    (tmp_path / "boards/mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setenv("BAREJAX_PATH", f"/absent:{tmp_path}")
    target = find_target(board="mine")
    assert (target.name, target.integer_registers, target.fpu) == ("my-core", 12, "double")
    assert "mine" in [board.name for board in all_boards()]


def test_built_in_files_agree_with_each_other():
    names = [name for board in all_boards() for name in board.names]
    assert len(names) == len(set(names))
    assert all(find_target(board=board).name == board.target for board in all_boards())
    assert all(find_board(find_target(name).test_board).target == name for name in PROCESSORS)


@pytest.mark.parametrize("name", PROCESSORS)
def test_llvm_uses_the_fpu_exactly_where_the_target_says(name):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = "".join(f"define {t} @{t}_({t} %a) {{ %b = fmul {t} %a, %a ret {t} %b }}" for t in ("float", "double"))
    for abi in find_target(name).float_abis:
        target = find_target(name, float_abi=abi)
        machine = llvm.Target.from_triple(target.llvm_triple).create_target_machine(
            target.llvm_cpu, target.llvm_features, codemodel="small", abiname=target.llvm_abi
        )
        helpers = re.findall(r"__aeabi_[fd]mul|__mul[sd]f3", machine.emit_assembly(llvm.parse_assembly(code)))
        assert len(helpers) == {"none": 2, "single": 1, "double": 0}[target.fpu]
