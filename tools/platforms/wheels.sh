#!/bin/bash
# Build Linux wheels for x86-64 and aarch64 into wheelhouse/, and test them: tools/platforms/wheels.sh
#
# It needs Debian 12 on x86-64 with Python 3.11, which is the Python that the wheels are for. The aarch64 wheel is
# cross-built and tested under emulation. A wheel reaches wheelhouse/ only once both have passed.
. "$(dirname "$0")/common.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# wheel_setting NAME prints one of the settings for cibuildwheel, so that both ways to a wheel run the same tests.
wheel_setting() {
    python3 -c "import tomllib; value = tomllib.load(open('pyproject.toml', 'rb'))['tool']['cibuildwheel']['$1']
print(*[value] if isinstance(value, str) else value)"
}

need_build_tools
say "Building for x86-64"
build_wheel "$root/build"

say "Testing on x86-64"
read -ra requirements < <(wheel_setting test-requires)
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install -q build/dist/*.whl "${requirements[@]}"
PATH=$work/venv/bin:$PATH sh -c "$(wheel_setting test-command) -q"
transcribes "$work/venv/bin/stapes"

tools/platforms/emulate.sh cortex-a72 cortex-a76

# The wheels use no library but glibc, so this only tags each with the oldest glibc that it runs on.
for wheel in build/dist/*.whl build/arm/dist/*.whl; do
    PATH=$tools/bin:$PATH auditwheel repair --wheel-dir wheelhouse "$wheel" 2>"$work/log" || fail "$(cat "$work/log")"
done
du -h wheelhouse/*.whl
say "Passed"
