#!/bin/bash
# Run stapes on emulated CPUs: tools/platforms/emulate.sh [cortex-a72|cortex-a76|Nehalem|Haswell ...]
#
# It needs Debian 12 on x86-64. The ARM CPUs get a cross-built wheel and Debian's arm64 Python, unpacked in build/arm;
# the x86 CPUs use the stapes in .venv. Afterwards build/emulated/CPU is a Python that runs on that CPU.
# Emulation shows results and illegal instructions, never speed.
. "$(dirname "$0")/common.sh"

declare -A instruction_sets=(
    [cortex-a72]="neon portable"           # Raspberry Pi 4
    [cortex-a76]="neon_dot neon portable"  # Raspberry Pi 5
    [Nehalem]="portable"
    [Haswell]="avx2 portable"
)
declare -A part_numbers=([cortex-a72]=0xd08 [cortex-a76]=0xd0b)
fused_exactness=(
    tests/models/zipformer/test_fused.py::test_without_rounding_the_loop_equals_the_graph
    tests/models/zipformer/test_fused.py::test_chunks_that_share_a_pass_get_the_same_bits
    tests/models/fastconformer/test_encoder.py::test_it_equals_transformers
    tests/models/fastconformer/test_encoder.py::test_threads_change_nothing
    tests/models/parakeet/test_checkpoints.py::test_float32_gives_transformers_tokens
    tests/models/transformer/test_encoder.py
    tests/models/transformer/test_decoder.py::test_a_shortlist_is_exact_for_the_likely_tokens_and_near_for_the_rest
)
arm=$root/build/arm
system=$arm/system
packages=$system/usr/local/lib/python3.11/dist-packages

unpack_arm_python() {
    # apt keeps its lists in our folder, so the machine's own architectures stay as they are.
    local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$arm/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$arm/apt")
    mkdir -p "$arm"/apt/{lists,archives}/partial
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6
    for package in "$arm"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$system.partial"; done
    python3 -m compileall -q "$system.partial/usr/lib/python3.11"  # Compiling is slow under emulation.
    mv "$system.partial" "$system"
}

cross_build() {
    CC=${CROSS_CC:-aarch64-linux-gnu-gcc} CFLAGS="-idirafter $system/usr/include" \
        _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so \
        build_wheel "$arm" -C cmake.define.CMAKE_SYSTEM_NAME=Linux -C cmake.define.CMAKE_SYSTEM_PROCESSOR=aarch64 \
        -C cmake.define.Python_INCLUDE_DIR="$system/usr/include/python3.11"
}

# A Cortex-A72 is safe if dot products lie in one object, which nothing can enter except through its table.
check_dot_products_are_fenced() {
    local object holders=()
    while read -r object; do
        if [ "$(aarch64-linux-gnu-objdump -d "$object" | grep -cE '\s[su]dot\s')" != 0 ]; then holders+=("$object"); fi
    done < <(find "$arm/cmake" -name '*.o')
    [[ ${#holders[@]} = 1 && ${holders[0]} = */primitives_neon_dot.dir/* ]] || fail "dot products in: ${holders[*]}"
    [ "$(aarch64-linux-gnu-nm --extern-only --defined-only --just-symbols "${holders[0]}")" = stapes_neon_dot ] ||
        fail "the neon_dot build exports more than its table"
}

install_arm_packages() {
    local pip=("$tools/bin/pip" install -q --only-binary :all: --platform={linux,manylinux2014,manylinux_2_{17..36}}_aarch64)
    if ! cmp -s pyproject.toml "$packages/pyproject.toml"; then
        rm -rf "$packages"
        "${pip[@]}" --target "$packages" "$arm"/dist/*.whl hypothesis kaldi-native-fbank pytest
        cp pyproject.toml "$packages"
    else
        "${pip[@]}" --target "$packages" --upgrade --no-deps "$arm"/dist/*.whl
    fi
}

prepare_arm() {
    say "Building for aarch64"
    need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    [ -d "$system" ] || unpack_arm_python
    need_build_tools
    cross_build
    check_dot_products_are_fenced
    install_arm_packages
}

# onnxruntime chooses its kernels by /proc/cpuinfo, and crashes on an x86 machine's. qemu looks in this folder first.
write_arm_root() {
    local folder=$1 part=$2 core
    mkdir -p "$folder/proc"
    ln -sf "$system"/{lib,usr} "$folder"
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf '%s\t: %s\n' processor "$core" 'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x0 \
            'CPU part' "$part" 'CPU revision' 1
        echo
    done >"$folder/proc/cpuinfo"
}

write_launcher() {
    local cpu=$1 launcher=$2
    if [[ $cpu = cortex-* ]]; then
        write_arm_root "$arm/$cpu" "${part_numbers[$cpu]}"
        # Python takes the launcher for its own executable, so its subprocesses are emulated too.
        echo "PYTHONHOME='$system/usr' exec qemu-aarch64 -cpu $cpu -L '$arm/$cpu'" \
            "-0 '$launcher' '$system/usr/bin/python3.11' \"\$@\""
    else
        echo "exec qemu-x86_64 -cpu $cpu,check=off '$root/.venv/bin/python' \"\$@\""
    fi | sed '1i #!/bin/sh' >"$launcher"
    chmod +x "$launcher"
}

test_on() {
    local cpu=$1 python=$root/build/emulated/$1 expected=${instruction_sets[$1]} found
    write_launcher "$cpu" "$python"
    found=$("$python" -c 'from stapes.nn import instruction_sets; print(*instruction_sets())')
    [ "$found" = "$expected" ] || fail "$cpu runs '$found', not '$expected'"

    # Emulation is some twenty times slower, so each CPU tests only the build that it would choose.
    local tests=(tests/nn tests/features tests/search/test_transducer_search.py tests/sources/test_stored_exports.py)
    local others
    [[ $cpu != cortex-* ]] || tests+=(tests/search/test_seq2seq.py "${fused_exactness[@]}")
    others=$(for name in ${expected#${expected%% *}}; do printf %s " and not $name] and not $name-"; done)
    # qemu 7.2 itself aborts when a forked process starts a thread.
    "$python" -m pytest -q --assert=plain -p no:cacheprovider -k "not offline and not forked$others" "${tests[@]}"
    transcribes "$python" -m stapes
    echo "Passed with ${expected%% *}"
}

cpus=("$@")
[ $# != 0 ] || cpus=(cortex-a72 cortex-a76 Nehalem)
for cpu in "${cpus[@]}"; do [ -v "instruction_sets[$cpu]" ] || fail "choose among ${!instruction_sets[*]}"; done
unset STAPES_TEST_DATA STAPES_INSTRUCTION_SET OPENBLAS_CORETYPE
ulimit -c 0
need_packages qemu-user
mkdir -p build/emulated "$arm"
[[ ${cpus[*]} != *cortex* ]] || prepare_arm

say "Testing on ${cpus[*]}"
declare -A runs
for cpu in "${cpus[@]}"; do
    test_on "$cpu" >"build/emulated/$cpu.log" 2>&1 &
    runs[$cpu]=$!
done
status=0
for cpu in "${cpus[@]}"; do
    wait "${runs[$cpu]}" || status=1
    say "$cpu"
    cat "build/emulated/$cpu.log"
done
exit $status
