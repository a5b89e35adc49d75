"""Builds with clang and lld from the `ziglang` package, around barejax's own start-up code."""

import importlib.util
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import formats
import virtual_board
from SCons.Script import COMMAND_LINE_TARGETS, AlwaysBuild, Default, DefaultEnvironment

env = DefaultEnvironment()
board = env.BoardConfig()
platform = Path(env.PioPlatform().get_dir())

ziglang = importlib.util.find_spec("ziglang")
if ziglang is None:
    sys.exit(
        f"Error: ziglang is missing. Use the `pio` that came with barejax, or: {sys.executable} -m pip install ziglang"
    )
zig = Path(ziglang.origin).with_name("zig")


def linker_flags(target: Any, source: Any, env: Any, for_signature: bool) -> list[str]:
    """lld is called directly, so -Wl,a,b becomes a b."""
    flags = [str(flag) for flag in env.Flatten(env["LINKFLAGS"])]
    return [word for flag in flags for word in (flag.split(",")[1:] if flag.startswith("-Wl,") else [flag])]


def compiler_helpers() -> Path:
    """build_flags may have changed the float ABI."""
    flags = [str(word) for word in env.subst_list("$CCFLAGS")[0] if str(word).startswith(("-m", "--target="))]
    command = [zig, "clang", *flags, "-dM", "-E", "-x", "c", "-"]
    macros = subprocess.run(command, input="", capture_output=True, text=True, timeout=60).stdout
    is_hard = any(name in macros for name in ("__ARM_PCS_VFP", "__riscv_float_abi_single", "__riscv_float_abi_double"))
    return platform / "helpers" / ("hard.a" if is_hard else "soft.a")


def write_images(target: Any, source: Any, env: Any) -> None:
    elf = Path(source[0].abspath).read_bytes()
    images = formats.image_files(elf, board.get("build.flash_origin"), board.get("build.uf2_family", 0) or None)
    for node in target:
        Path(node.abspath).write_bytes(images[node.name])
    for label, used, key in (
        ("RAM", formats.ram_bytes(elf), "ram_size"),
        ("Flash", len(images["firmware.bin"]), "size"),
    ):
        print(f"{label}: {used:,} of {board.get('upload.maximum_' + key):,} bytes")


def check_uploader(target: Any, source: Any, env: Any) -> str | None:
    command = shlex.split(env.GetProjectOption("upload_command", ""))
    if not command:
        return "barejax knows no uploader for this board: copy firmware.bin to it, or set upload_command"
    if "$" not in command[0] and not shutil.which(command[0], path=env["ENV"]["PATH"]):
        return f"the uploader {command[0]} is not installed; install it, or change upload_command"
    return None


def on_virtual_board(work: Any) -> Any:
    def action(target: Any, source: Any, env: Any) -> str | None:
        try:
            work(Path(env.subst("$BUILD_DIR")), board.get("debug.qemu"))
        except virtual_board.BoardError as error:
            return str(error)
        return None

    return env.VerboseAction(action, "Starting QEMU")


def run_until_interrupted(build: Path, command: list[str]) -> None:
    """SCons keeps Ctrl-C to itself and waits for its actions to end, so watch for it through the wake-up socket."""
    virtual_board.switch_on(build, command, lambda: bool(select.select([signals], [], [], 0)[0]))


signals, wake_up = socket.socketpair()  # Windows takes no pipe here
wake_up.setblocking(False)
signal.set_wakeup_fd(wake_up.fileno())

env.Replace(
    CC=[str(zig), "clang"],
    CXX=[str(zig), "clang"],
    AS=[str(zig), "clang", "$CCFLAGS", "-c"],
    AR=[str(zig), "ar"],
    RANLIB=[str(zig), "ranlib"],
    LINK=[str(zig), "ld.lld"],
    LINKCOM="$LINK -o $TARGET $LLD_FLAGS $SOURCES $_LIBDIRFLAGS $_LIBFLAGS $HELPERS",
    LLD_FLAGS=linker_flags,
    LDSCRIPT_PATH=str(platform / "firmware.ld"),
    PROGNAME="firmware",
    PROGSUFFIX=".elf",
)
env.Append(
    CCFLAGS=[
        *board.get("build.flags"),
        "-Os",
        "-g",
        "-Wall",
        "-nostdinc",
        "-idirafter",
        str(zig.parent / "lib" / "include"),
    ],
    CFLAGS=["-ffreestanding"],  # in C++ this would make main() an ordinary function
    CXXFLAGS=["-fno-builtin", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-c++-static-destructors"],
    CPPPATH=[str(platform / "runtime")],
    LINKFLAGS=["--gc-sections", "--nmagic"],
)

if "nobuild" in COMMAND_LINE_TARGETS:
    elf = images = [env.File("$BUILD_DIR/firmware.elf")]
else:
    # Its objects take their flags from `env` when they are built, so build_flags reach them too.
    runtime = [
        env.Object(f"$BUILD_DIR/runtime/{path.stem}.o", str(path)) for path in sorted(platform.glob("runtime/*.c"))
    ]
    env.Append(PIOBUILDFILES=runtime)
    elf = env.BuildProgram()
    env.Replace(HELPERS=env.File(str(compiler_helpers())))
    env.Depends(elf, ["$LDSCRIPT_PATH", env["HELPERS"]])
    endings = ["bin", "hex", *(["uf2"] if board.get("build.uf2_family", 0) else [])]
    outputs = [f"$BUILD_DIR/firmware.{ending}" for ending in endings]
    images = env.Command(outputs, elf, env.VerboseAction(write_images, "Writing $TARGETS"))

AlwaysBuild(env.Alias("nobuild", images))
Default(env.Alias("buildprog", images))

if env.subst("$UPLOAD_PROTOCOL") == "qemu":
    upload = [on_virtual_board(virtual_board.upload)]
    switch_on = on_virtual_board(run_until_interrupted)
    env.AddPlatformTarget("qemu", images, [*upload, switch_on], "Run in QEMU, behind a pseudo-terminal")
else:
    upload = [
        env.VerboseAction(check_uploader, "Looking for the uploader"),
        env.VerboseAction("$UPLOADCMD", "Uploading"),
    ]
env.AddPlatformTarget("upload", [elf, images], upload, "Upload")
