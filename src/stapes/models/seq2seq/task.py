"""Holding a request against what a model can do."""

from collections.abc import Set
from dataclasses import dataclass

from stapes.arguments import check_count
from stapes.errors import ArgumentError
from stapes.protocols import Request
from stapes.results import ModelInfo
from stapes.search.seq2seq.options import AttentionOptions

MAX_BEAM_SIZE = 32


@dataclass(frozen=True, slots=True)
class Abilities:
    """What a model offers beyond its `ModelInfo`. `name` is what errors call it."""

    name: str
    detects_language: bool = False
    translations: Set[tuple[str, str]] = frozenset()
    """Each direction, from source to target."""
    hotwords: bool = False
    prompt_options: Set[str] = frozenset()
    """Which of the options "punctuation" and "prefix" its prompt can express."""


@dataclass(frozen=True, slots=True)
class Task:
    """A request that the model can honour."""

    language: str | None
    """None only if the model detects it."""
    translate_to: str | None = None
    beam_size: int = 1
    hotwords: tuple[str, ...] = ()
    options: AttentionOptions = AttentionOptions()  # noqa: RUF009 (it is frozen)
    languages: tuple[str, ...] = ()
    """Those to detect among. Empty allows all."""


def check_request(request: Request, info: ModelInfo, abilities: Abilities) -> Task:
    name = abilities.name
    beam_size = check_count(f"beam_size for {name}", request.beam_size or 1, 1, MAX_BEAM_SIZE)
    if request.word_times and not info.word_times:
        raise ArgumentError(f"{name} cannot tell when each word was spoken; leave out word_times, or use another model")
    if request.hotwords and not abilities.hotwords:
        raise ArgumentError(f"{name} takes no hotwords; leave them out, or use Parakeet, Whisper or a Zipformer")
    if any(weight is not None for weight in request.hotwords.values()):
        raise ArgumentError(f"{name} takes no weights for hotwords; give the phrases alone")
    language = request.language
    if language is None and not abilities.detects_language:
        raise ArgumentError(f"{name} cannot detect the language; set language to one of {', '.join(info.languages)}")
    return Task(
        language,
        _check_translation(language, request.translate_to, abilities),
        beam_size,
        tuple(request.hotwords),
        _check_options(request.options, abilities),
        request.languages,
    )


def _check_translation(language: str | None, target: str | None, abilities: Abilities) -> str | None:
    if target is None or target == language:
        return None
    if not abilities.translations:
        raise ArgumentError(f"{abilities.name} does not translate; leave out translate_to")
    targets = sorted({to for source, to in abilities.translations if language in (None, source)})
    if target not in targets:
        spoken = f" {language!r}" if language else ""
        offer = f"only to {', '.join(targets)}" if targets else "to no other language"
        raise ArgumentError(f"translate_to cannot be {target!r}: {abilities.name} translates{spoken} {offer}")
    return target


def _check_options(options: object, abilities: Abilities) -> AttentionOptions:
    defaults = AttentionOptions()
    if options is None:
        return defaults
    if not isinstance(options, AttentionOptions):
        raise ArgumentError(f"the options of {abilities.name} are AttentionOptions, not {type(options).__name__}")
    for option in ("punctuation", "prefix"):
        if option not in abilities.prompt_options and getattr(options, option) != getattr(defaults, option):
            raise ArgumentError(f"{abilities.name} has no choice of {option}; leave that option out")
    return options
