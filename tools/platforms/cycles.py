"""Print llvm-mca's estimate for the int8 product's inner loop on each kind of CPU.

On Debian 12 it needs `apt-get install llvm-19 gcc-aarch64-linux-gnu`. The estimate assumes that every load hits the
first-level cache: it shows whether a loop suits a core, and is no timing of that core.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[2] / "csrc/primitives.c"
LOOP = re.compile(r"^(\.L\d+):\n((?:[\t#].*\n)*?)\t\w+\t.*\1\n", re.MULTILINE)


class Build(NamedTuple):
    machine: str
    flags: str  # As in csrc/CMakeLists.txt.
    multiply: str
    products: int  # Per instruction.
    cpus: list[str]


BUILDS = {
    "neon": Build("aarch64", "-fno-schedule-insns", "smull", 8, ["cortex-a72"]),
    # LLVM models the A76 as the much older A57. The Neoverse N1 is the A76's server twin, and has its own model.
    "neon_dot": Build("aarch64", "-march=armv8.2-a+dotprod", "sdot", 16, ["neoverse-n1", "cortex-a55"]),
    "avx2": Build("x86_64", "-mavx2 -mfma", "vpmaddubsw", 32, ["skylake", "znver3"]),
    "avx512_vnni": Build("x86_64", "-mfma -mavx512bw -mavx512dq -mavx512vl -mavx512vnni", "vpdpbusd", 64, ["znver4"]),
}


def widest_loop(name: str, build: Build) -> str:
    compiler = f"{build.machine}-linux-gnu-gcc -O3 -fPIC -S -o - -DINSTRUCTION_SET={name} -DFOR_{name.upper()}"
    assembly = subprocess.check_output([*compiler.split(), *build.flags.split(), SOURCE], text=True)
    return max((body for _, body in LOOP.findall(assembly)), key=lambda body: body.count(build.multiply))


def cycles(loop: str, machine: str, cpu: str) -> float:
    command = ["llvm-mca-19", f"-mtriple={machine}", f"-mcpu={cpu}", "-iterations=100"]
    return int(re.findall(r"Total Cycles: +(\d+)", subprocess.check_output(command, input=loop, text=True))[0]) / 100


if __name__ == "__main__":
    print(f"{'build':12} {'cpu':12} multiply-adds  cycles  per cycle")
    for name, build in BUILDS.items():
        loop = widest_loop(name, build)
        products = loop.count(build.multiply) * build.products
        for cpu in build.cpus:
            taken = cycles(loop, build.machine, cpu)
            print(f"{name:12} {cpu:12} {products:13} {taken:7.1f} {products / taken:10.1f}")
