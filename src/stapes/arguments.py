"""Checks of the arguments that mean the same to every model. What a model can honour is for its family to say."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import get_args

from stapes.errors import ArgumentError
from stapes.interfaces import LoadSettings, Precision, Request
from stapes.text.hotwords import Hotwords, collect_hotwords
from stapes.text.languages import language_code
from stapes.values import check_count, check_flag

MAX_THREADS = 256
MAX_BEAM_SIZE = 64
_MOST_DEFAULT_THREADS = 4


def check_settings(
    precision: Precision, variant: str | None, threads: int | None, accelerate: bool, providers: Sequence[str] | None
) -> LoadSettings:
    if precision not in get_args(Precision):
        raise ArgumentError(f"precision must be 'auto', 'float32' or 'int8', not {precision!r}")
    if variant is not None and not (isinstance(variant, str) and variant):
        raise ArgumentError(f"variant must be text such as '160ms' or 'q4', not {variant!r}")
    providers = LoadSettings().providers if providers is None else providers
    providers = [providers] if isinstance(providers, str) else providers
    if not (isinstance(providers, Sequence) and providers and all(isinstance(name, str) for name in providers)):
        raise ArgumentError(f"providers must be a list of onnxruntime's provider names, not {providers!r}")
    threads = default_threads() if threads is None else check_count("threads", threads, 1, MAX_THREADS)
    return LoadSettings(precision, variant, threads, check_flag("accelerate", accelerate), tuple(providers))


def check_request(
    *,
    live: bool,
    language: str | None = None,
    translate_to: str | None = None,
    beam_size: int | None = None,
    hotwords: Hotwords | None = None,
    word_times: bool | None = None,
    options: object = None,
    endpoint_silence: float | None = None,
) -> Request:
    if endpoint_silence is not None and not (isinstance(endpoint_silence, Real) and 0 < endpoint_silence < math.inf):
        raise ArgumentError(f"endpoint_silence must be a positive number of seconds, not {endpoint_silence!r}")
    return Request(
        live=live,
        language=None if language in (None, "auto") else language_code(str(language)),
        translate_to=None if translate_to is None else language_code(translate_to),
        beam_size=None if beam_size is None else check_count("beam_size", beam_size, 1, MAX_BEAM_SIZE),
        hotwords={} if hotwords is None else collect_hotwords(hotwords),
        word_times=None if word_times is None else check_flag("word_times", word_times),
        endpoint_silence=None if endpoint_silence is None else float(endpoint_silence),
        options=options,
    )


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
        cores = min(cores, max(quota // period, 1))
    return cores


def default_threads(jobs: int = 1) -> int:
    """The threads for each of `jobs` recordings that are decoded at once."""
    return max(min(usable_cores() // jobs, _MOST_DEFAULT_THREADS), 1)
