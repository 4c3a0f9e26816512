# What the scripts in this folder share. Each works in build/, and a second run reuses what the first left there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD
tools=$root/build/tools
export ORT_DISABLE_TELEMETRY=1 PIP_DISABLE_PIP_VERSION_CHECK=1

say() { echo "== $* (at $SECONDS s)"; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Install the Debian packages that are missing, or name them if only root can.
need_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    [ "$(id -u)" = 0 ] || fail "first run: sudo apt-get install $*"
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

need_build_tools() {
    [ -d "$tools" ] || python3 -m venv "$tools"
    "$tools/bin/pip" install -q auditwheel build cmake cython ninja patchelf scikit-build-core uv
}

# build_wheel FOLDER [OPTION...] leaves FOLDER/dist/stapes-*.whl. It compiles only what has changed since the last time.
build_wheel() {
    rm -rf "$1/dist"
    PATH=$tools/bin:$PATH python -m build --wheel --no-isolation --outdir "$1/dist" -C build-dir="$1/cmake" "${@:2}" \
        >"$1/build.log" 2>&1 || fail "the build failed: $(tail -n 30 "$1/build.log")"
}

# transcribes STAPES... runs that command on a recording, from outside the checkout, and compares the words.
transcribes() {
    local elsewhere heard speech=$root/tests/data/speech
    elsewhere=$(mktemp -d)
    heard=$(cd "$elsewhere" && STAPES_CACHE=cache "$@" transcribe "$speech/ljspeech-1.flac" \
        --model "$root/tests/data/miniatures/zipformer-streaming")
    rm -r "$elsewhere"
    grep -F ljspeech-1.flac "$speech/manifest.jsonl" | grep -qiF "\"$heard\"" || fail "$* heard \"$heard\""
}
