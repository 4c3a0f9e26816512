"""Print llvm-mca's estimate for the inner loop of every primitive: python cycles.py [BUILD...]

On Debian 12 it needs `apt-get install llvm-19 gcc-aarch64-linux-gnu`. The estimate assumes that every load hits the
first-level cache: it shows whether a loop suits a core, and is no timing of that core. A loop that touches the stack
has run out of registers, and one with scalar arithmetic has not been vectorised.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[2] / "csrc/primitives.c"
FUNCTION = re.compile(r"^([a-z]\w*):\n(.*?)^\t\.cfi_endproc", re.MULTILINE | re.DOTALL)
LOOP = re.compile(r"^(\.L\d+):\n((?:[\t#].*\n)*?)\t\w+\t.*\1\n", re.MULTILINE)


class Machine(NamedTuple):
    """What marks an instruction of each kind in its assembly."""

    name: str
    vector: str
    stack: str
    scalar: str


class Build(NamedTuple):
    machine: Machine
    flags: str  # As in csrc/CMakeLists.txt.
    cpus: list[str]


ARM = Machine("aarch64", r"\bv\d+\.\d+[bhsd]|\bq\d", r"\b[qd]\d.*\[sp", r"\tf(?!mov)\w+\ts\d+, s\d")
X86 = Machine("x86_64", r"%[yz]mm", r"mm\d.*\(%rsp\)|\(%rsp\).*mm\d", r"(add|sub|mul|div)\d*ss")
BUILDS = {
    "neon": Build(ARM, "-fno-schedule-insns", ["cortex-a72"]),
    # LLVM models the A76 as the much older A57. The Neoverse N1 is the A76's server twin, and has its own model.
    "neon_dot": Build(ARM, "-march=armv8.2-a+dotprod", ["neoverse-n1", "cortex-a55"]),
    "avx2": Build(X86, "-mavx2 -mfma", ["skylake", "znver3"]),
    "avx_vnni": Build(X86, "-mavx2 -mfma -mavxvnni -DFOR_AVX2", ["alderlake"]),
    "avx512_vnni": Build(X86, "-mfma -mavx512bw -mavx512dq -mavx512vl -mavx512vnni", ["znver4"]),
}


def count(pattern: str, loop: str) -> int:
    return sum(bool(re.search(pattern, line)) for line in loop.splitlines())


def widest_loops(name: str, build: Build) -> dict[str, str]:
    """For each function, the innermost loop with the most vector instructions."""
    compiler = f"{build.machine.name}-linux-gnu-gcc -O3 -fPIC -S -o - -DINSTRUCTION_SET={name} -DFOR_{name.upper()}"
    assembly = subprocess.check_output([*compiler.split(), *build.flags.split(), SOURCE], text=True)
    return {
        function: max((body for _, body in loops), key=lambda body: count(build.machine.vector, body))
        for function, code in sorted(FUNCTION.findall(assembly))
        if (loops := LOOP.findall(code))
    }


def cycles(loop: str, machine: Machine, cpu: str) -> float:
    command = ["llvm-mca-19", f"-mtriple={machine.name}", f"-mcpu={cpu}", "-iterations=100"]
    return int(re.findall(r"Total Cycles: +(\d+)", subprocess.check_output(command, input=loop, text=True))[0]) / 100


if __name__ == "__main__":
    for name in sys.argv[1:] or BUILDS:
        machine, _, cpus = BUILDS[name]
        print(f"\n{name:20}", *(f"{column:>12}" for column in ["vector", "stack", "scalar", *cpus]))
        for function, loop in widest_loops(name, BUILDS[name]).items():
            counts = [count(pattern, loop) for pattern in (machine.vector, machine.stack, machine.scalar)]
            print(f"{function:20}", *(f"{n:12.4g}" for n in [*counts, *(cycles(loop, machine, cpu) for cpu in cpus)]))
