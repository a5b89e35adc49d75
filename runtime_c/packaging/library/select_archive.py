"""For each program, link the archive that suits this build's CPU and float ABI, or else compile its portable C."""

import re
import subprocess
import sys
from pathlib import Path

from SCons.Script import Import

Import("env", "pio_lib_builder")
env, root = globals()["env"], Path(globals()["pio_lib_builder"].path)


def words(text: str) -> list[str]:
    return [str(word).strip('"') for word in env.subst_list(text)[0]]


def warn_of_slower_code(name: str, code: str) -> None:
    rule = "*" * 100
    message = f"Warning: {name} gets {code}, which is SLOWER than what barejax reported, and has other time bounds."
    print(rule, message, f"The build's flags are `{' '.join(flags)}`.", rule, sep="\n", file=sys.stderr)


flags = [flag for flag in words("$CCFLAGS $CFLAGS") if flag.startswith(("-m", "--target=", "@"))]
flags += [flag for flag in words("$_CPPDEFFLAGS") if flag.startswith("-DBAREJAX_PORTABLE")]
# The compiler's own macros do not tell a Cortex-M4 from an M7.
cpus = re.findall(r"-mcpu=([\w-]+)", " ".join(flags))
named_cpu = [f"-DBAREJAX_CPU_{cpu.replace('-', '_')}" for cpu in cpus[-1:]]

sources = ["+<*>"]
for rules in sorted(root.glob("variants/*/select.h")):
    name = rules.parent.name
    command = [*words("$CC"), *flags, *named_cpu, "-E", "-P", "-x", "c", str(rules)]
    answer = subprocess.run(command, env=env["ENV"], capture_output=True, text=True, timeout=60)
    if variant := re.search(r'barejax_archive "(.+)"', answer.stdout):
        print(f"{name}: linking the archive for {variant[1]}")
        if "barejax_slower" in answer.stdout:
            warn_of_slower_code(name, f"the archive for {variant[1]}")
        env.Append(LIBS=[env.File(str(root / "src" / variant[1] / f"lib{name}.a"))])
        env.Append(CPPPATH=[str(rules.parent / variant[1])])
        sources.append(f"-<{name}.c>")
    elif (root / "src" / f"{name}.c").exists():
        print(f"Notice: {name} has no archive for `{' '.join(flags)}`, so its portable C is compiled")
        warn_of_slower_code(name, "portable C")
    else:
        print(f"Error: {name} has no archive for `{' '.join(flags)}`, and no portable C; package it for this board")
        env.Exit(1)
env.Replace(SRC_FILTER=sources)
