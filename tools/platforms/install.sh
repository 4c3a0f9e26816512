#!/bin/bash
# Install stapes into clean environments outside the checkout: tools/platforms/install.sh CHECK...
#
#   sdist, wheel, git   install it with pip and transcribe; the wheel is built from the sdist, and git takes HEAD
#   lowest, highest     run the tests on the oldest or newest versions of the dependencies that pyproject.toml allows
#
# PYTHON names the interpreter, and PYTEST_ADDOPTS may narrow the tests.
. "$(dirname "$0")/common.sh"

python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build_distributions() {
    [ ! -d "$work/dist" ] || return 0
    "$tools/bin/uv" build -q --python "$python" --out-dir "$work/dist" >"$work/build.log" 2>&1 || fail "$(cat "$work/build.log")"
    # The sdist holds what a build reads, and the wheel has a compiled module in place of each Cython source.
    local sources
    sources=$(git ls-files CHANGELOG.md CMakeLists.txt LICENSE README.md pyproject.toml csrc src)
    diff <(printf '%s\n' PKG-INFO $sources | sort) <(tar -tf "$work"/dist/*.tar.gz | cut -d/ -f2- | sort) ||
        fail "the sdist lacks (<) or should not hold (>) these files"
    diff <(printf '%s\n' src/stapes/_cython.pyx $sources | sed -n '/\.pxd$/d; s/\.pyx$/.so/; s|^src/||p' | sort) \
        <("$python" -m zipfile -l "$work"/dist/*.whl | awk '/^stapes\// {print $1}' | sed 's/\.cpython.*/.so/' | sort) ||
        fail "the wheel lacks (<) or should not hold (>) these files"
    du -h "$work"/dist/*
}

install_and_transcribe() {
    "$python" -m venv "$environment"
    "$environment/bin/pip" install -q "$1"
    transcribes "$environment/bin/stapes"
}

test_with_versions() {
    "$tools/bin/uv" venv -q --python "$python" "$environment"
    local install=("$tools/bin/uv" pip install -q --python "$environment")
    "${install[@]}" --resolution "$1" -r pyproject.toml --extra={bench,http,microphone,numba,plot,wyoming}
    "$tools/bin/uv" pip freeze -q --python "$environment" >"$work/chosen.txt"
    # What only the tests use may be of any version that goes with those.
    grep -iFf <(grep -oE '^ *"[a-z-]+>=|\["[a-z-]+>=|, "[a-z-]+>=' pyproject.toml | tr -d ' [,">') "$work/chosen.txt" |
        tee "$work/declared.txt" | xargs
    "${install[@]}" --constraints "$work/declared.txt" "$(echo "$work"/dist/*.whl)[test]"
    "$environment/bin/python" -m pytest -q
}

[ $# != 0 ] || fail "name at least one of sdist, wheel, git, lowest and highest"
need_build_tools
for check; do
    say "$check"
    environment=$work/$check
    case $check in
    sdist) build_distributions; install_and_transcribe "$work"/dist/*.tar.gz ;;
    wheel) build_distributions; install_and_transcribe "$work"/dist/*.whl ;;
    git) install_and_transcribe "git+file://$root" ;;
    lowest) build_distributions; test_with_versions lowest-direct ;;
    highest) build_distributions; test_with_versions highest ;;
    *) fail "there is no check called $check" ;;
    esac
done
say "Passed"
