#!/bin/bash
# Run the tests under AddressSanitizer, UBSan and Cython's bounds checks: tools/platforms/sanitize.sh [PYTEST OPTION...]
#
# It needs GCC on Linux, and takes the test dependencies from .venv. Arrays are always guarded; PYTHONMALLOC=malloc
# guards Python's small objects too, and is several times slower.
. "$(dirname "$0")/common.sh"

work=$root/build/sanitize
mkdir -p "$work"
need_build_tools
build_wheel "$work" -C cmake.define.STAPES_SANITIZE=ON -C cmake.build-type=Debug -C install.strip=false
"$tools/bin/pip" install -q --target "$work/site" --upgrade --no-deps "$work"/dist/*.whl

# Python is not built with the sanitizer, so its runtime has to be loaded first, and C++'s with it for onnxruntime's
# exceptions. Python frees little at exit, so leaks are not reported.
# pytest must leave standard error's descriptor alone, or UBSan's report would be lost with the process.
rm -f "$work"/report.*
status=0
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=2048:malloc_context_size=5:log_path=$work/report \
    UBSAN_OPTIONS=print_stacktrace=1 \
    PYTHONPATH=$work/site .venv/bin/python -m pytest -n 0 --capture=sys "$@" || status=$?
if grep -sq ERROR "$work"/report.*; then fail "$(cat "$work"/report.*)"; fi
exit $status
