"""Checks of the arguments that mean the same to every model. What a model can honour is for its family to say."""

import math
from collections.abc import Sequence
from numbers import Real

from stapes.arguments import check_count, check_flag
from stapes.errors import ArgumentError, require_package
from stapes.protocols import Request
from stapes.text.hotwords import Hotwords, collect_hotwords
from stapes.text.languages import chinese_script, language_code

MAX_BEAM_SIZE = 64


def check_request(
    *,
    live: bool,
    language: str | Sequence[str] | None = None,
    translate_to: str | None = None,
    beam_size: int | None = None,
    hotwords: Hotwords | None = None,
    word_times: bool | None = None,
    options: object = None,
    endpoint_silence: float | None = None,
    partial_interval: float | None = None,
) -> Request:
    tags = _language_tags(language)
    codes = tuple(dict.fromkeys(map(language_code, tags)))
    scripts = {chinese_script(tag) for tag in [*tags, translate_to] if tag is not None} - {None}
    if len(scripts) > 1:
        raise ArgumentError(f"language asks for several scripts of Chinese in {language!r}; choose one")
    if scripts:
        require_package("opencc", "choosing the script of Chinese")
    return Request(
        live=live,
        language=codes[0] if len(codes) == 1 else None,
        languages=codes if len(codes) > 1 else (),
        script=next(iter(scripts), None),
        translate_to=None if translate_to is None else language_code(translate_to),
        beam_size=None if beam_size is None else check_count("beam_size", beam_size, 1, MAX_BEAM_SIZE),
        hotwords={} if hotwords is None else collect_hotwords(hotwords),
        word_times=None if word_times is None else check_flag("word_times", word_times),
        endpoint_silence=_check_seconds("endpoint_silence", endpoint_silence),
        partial_interval=_check_seconds("partial_interval", partial_interval),
        options=options,
    )


def _check_seconds(name: str, seconds: object) -> float | None:
    if seconds is None:
        return None
    if not isinstance(seconds, Real) or isinstance(seconds, bool) or not 0 < float(seconds) < math.inf:
        raise ArgumentError(f"{name} must be a positive number of seconds, not {seconds!r}")
    return float(seconds)


def _language_tags(language: object) -> list[str]:
    if language is None or (isinstance(language, str) and language == "auto"):
        return []
    return [str(tag) for tag in language] if isinstance(language, list | tuple | set | frozenset) else [str(language)]
