"""Which archives a package holds, and the builds that each of them suits."""

from dataclasses import replace

from barejax.registry import Board, Target, find_target
from barejax.support.artifacts import Library

_ANY_THUMB = "__ARM_ARCH_PROFILE == 'M' && !defined(__ARM_BIG_ENDIAN)"
_THUMB2 = "__ARM_ARCH_ISA_THUMB == 2"
_FPUS_BY_SPEED = ("none", "single", "double")
_ARM_ARCHITECTURES = {
    "thumbv6m": [],
    "thumbv7m": [_THUMB2],
    "thumbv7em": [_THUMB2, "defined(__ARM_FEATURE_DSP)"],
    "thumbv8m.main": [_THUMB2, "__ARM_ARCH >= 8", "defined(__ARM_FEATURE_DSP)"],
    "thumbv8.1m.main": ["(defined(BAREJAX_CPU_cortex_m55) || defined(BAREJAX_CPU_cortex_m85))"],
}
_ARM_FPUS = {"none": "!defined(__ARM_FP)", "single": "(__ARM_FP & 4)", "double": "(__ARM_FP & 8)"}
# Older GCCs have only these names. Programs use no atomic instructions.
_RISCV_EXTENSIONS = {
    "m": "defined(__riscv_mul) && defined(__riscv_div)",
    "a": "",
    "c": "defined(__riscv_compressed)",
    "f": "__riscv_flen >= 32",
    "d": "__riscv_flen >= 64",
}
_RISCV_ABIS = {"ilp32": "soft", "ilp32f": "single", "ilp32d": "double"}


def other_variants(library: Library) -> list[dict[str, object]]:
    """The options of `compile` for each other archive that a build for this core may need."""
    target, board = library.target, library.board
    if target.is_host:
        return []
    # The memory limits hold for the build that was asked for. A variant that is too large fails where it is linked.
    roomy = Board(
        name=board.name if board else target.name,
        file=target.file,
        target=str(target.file),
        fpu=board.fpu if board else None,
        flash=board.flash if board else None,
        flash_bytes=2**32,
        ram_bytes=2**32,
    )
    boards = [roomy]
    if roomy.fpu == "double" and find_target(target.file).fpu == "single":  # some frameworks use only half of the FPU
        boards.append(replace(roomy, fpu="single"))
    choices = {find_target(board=b, float_abi=abi): (b, abi) for b in boards for abi in target.float_abis}
    return [
        {"target": None, "cpu": None, "board": board, "float_abi": abi}
        for variant, (board, abi) in choices.items()
        if variant != target
    ]


def folder(target: Target) -> str:
    """Where the archive lies below src/. On Arm these are the names that the Arduino IDE looks for."""
    if target.architecture == "riscv":
        return f"{target.name}/{target.float_abi}"
    if target.float_abis == ("soft",):
        return target.llvm_cpu
    units = [flag.removeprefix("-mfpu=") for flag in target.gcc_flags if flag.startswith("-mfpu=")]
    return f"{target.llvm_cpu}/{'-'.join([*units, target.float_abi])}"


def ide_folders(target: Target) -> list[str]:
    """The FPU of a Cortex-M7 or M33 is always an FPv5, but STM32duino has long told the Arduino IDE otherwise."""
    own = folder(target)
    return list(dict.fromkeys([own, own.replace("fpv5-sp-d16-hard", "fpv4-sp-d16-hard")]))


def is_slower(target: Target, reported: Target) -> bool:
    return _FPUS_BY_SPEED.index(target.fpu) < _FPUS_BY_SPEED.index(reported.fpu)


def slower_build_notice(name: str, reported: Target) -> str:
    """For the header, as the Arduino IDE runs no script that could say it."""
    if reported.architecture != "arm" or reported.fpu == "none":
        return ""
    return f"""\
#if defined(__arm__) && !(defined(__ARM_FP) && {_ARM_FPUS[reported.fpu]})
#pragma message("{name}: this build does not use the {reported.fpu}-precision FPU, and is slower than barejax reported")
#endif

"""


def _arm_conditions(target: Target) -> list[str]:
    same_cpu = f"defined(BAREJAX_CPU_{target.llvm_cpu.replace('-', '_')})"
    conditions = [_ANY_THUMB, *_ARM_ARCHITECTURES.get(target.llvm_triple.split("-")[0], [same_cpu])]
    conditions += [_ARM_FPUS[target.fpu], f"{'' if target.float_abi == 'hard' else '!'}defined(__ARM_PCS_VFP)"]
    if "+fp-armv8" in target.llvm_features:  # no macro says whether the FPU has these instructions
        conditions.append(f"({same_cpu} || __ARM_ARCH >= 8)")
    if "+strict-align" not in target.llvm_features:
        conditions.append("defined(__ARM_FEATURE_UNALIGNED)")
    if target.kernel == "helium":
        conditions.append("__ARM_FEATURE_MVE == 3")
    return conditions


def _riscv_conditions(target: Target) -> list[str]:
    extensions = [feature[1:] for feature in target.llvm_features.split(",") if feature.startswith("+")]
    conditions = ["__riscv_xlen == 32 && !defined(__riscv_32e)"]
    conditions += [_RISCV_EXTENSIONS.get(name, f"defined(__riscv_{name})") for name in extensions]
    conditions.append(f"defined(__riscv_float_abi_{_RISCV_ABIS[target.llvm_abi]})")
    return [condition for condition in conditions if condition] + ["!defined(__riscv_flen)"] * (target.fpu == "none")


def selection_rules(targets: list[Target], reported: Target | None = None) -> str:
    """C that a build preprocesses with its own flags, to learn which of these archives it can link."""
    lines = ["/* Generated by barejax. The build preprocesses this to choose an archive. */", "#ifdef BAREJAX_PORTABLE"]
    for target in sorted(targets, key=lambda target: target.fpu != "double"):
        conditions = _arm_conditions(target) if target.architecture == "arm" else _riscv_conditions(target)
        lines += ["#elif " + " && \\\n    ".join(conditions), f'barejax_archive "{folder(target)}"']
        lines += ["barejax_slower"] if reported and is_slower(target, reported) else []
    return "\n".join([*lines, "#endif", ""])
