"""The models that have a short name."""

from dataclasses import dataclass
from typing import Final

DEFAULT_MODEL: Final = "whisper-base"
DEFAULT_DIARIZER: Final = "sortformer-v2"


@dataclass(frozen=True, slots=True)
class Listing:
    """Where a model is published, and what someone choosing one wants to know."""

    name: str
    family: str
    repository: str
    revision: str | None
    """The commit to fetch; None takes the latest, once."""
    licence: str
    megabytes: int
    """About how much is downloaded with the default settings."""
    languages: tuple[str, ...]
    """ISO 639 codes, for the families whose files do not say."""
    summary: str
    variant: str | None = None


def _whisper(size: str, revision: str, megabytes: int, summary: str, licence: str = "Apache-2.0") -> Listing:
    name = f"whisper-{size}"
    return Listing(name, "whisper", f"openai/{name}", revision, licence, megabytes, (), summary)


_LISTINGS = (
    _whisper("tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", 154, "99 languages; the fastest Whisper"),
    _whisper("base", "e37978b90ca9030d5170a5c07aadb050351a65bb", 293, "99 languages; the default"),
    _whisper("base.en", "911407f4214e0e1d82085af863093ec0b66f9cd6", 293, "English only"),
    _whisper("small", "973afd24965f72e36ca33b3055d56a652f456b4d", 970, "99 languages; more accurate"),
    _whisper("large-v3-turbo", "41f01f3fe87f28c78e2fbf8b568835947dd65ed9", 1621, "100 languages; the best", "MIT"),
    Listing(
        name="parakeet-tdt-0.6b-v3",
        family="parakeet",
        repository="nvidia/parakeet-tdt-0.6b-v3",
        revision="541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
        licence="CC-BY-4.0",
        megabytes=2510,
        languages=(),
        summary="25 European languages; accurate",
    ),
    Listing(
        name="parakeet-ctc-0.6b",
        family="parakeet",
        repository="nvidia/parakeet-ctc-0.6b",
        revision="ad09ba1cc62743fbc9814de5d2016fca9096485a",
        licence="CC-BY-4.0",
        megabytes=2440,
        languages=("en",),
        summary="English, in lower case",
    ),
    Listing(
        name="x-asr-zh-en",
        family="zipformer",
        repository="GilgameshWind/X-ASR-zh-en",
        revision="689ff18c584d29910da37b6fe904db0c1489c9d1",
        licence="Apache-2.0",
        megabytes=615,
        languages=("zh", "en"),
        summary="Chinese and English, live, punctuated",
        variant="480ms",
    ),
    Listing(
        name="zipformer-en-streaming",
        family="zipformer",
        repository="csukuangfj/sherpa-onnx-streaming-zipformer-en-2023-06-26",
        revision="672fbf1b30579d6585301139bb363f42a0ad4a24",
        licence="Apache-2.0",
        megabytes=73,
        languages=("en",),
        summary="English, live, in capitals; poor at commands",
        variant="left-128",
    ),
    Listing(
        name="zipformer-en-streaming-20m",
        family="zipformer",
        repository="csukuangfj/sherpa-onnx-streaming-zipformer-en-20M-2023-02-17",
        revision="d42f2d9f7ca24806fb667456a18a9f1b60f70d16",
        licence="Apache-2.0",
        megabytes=45,
        languages=("en",),
        summary="not recommended: it loses opening words",
    ),
    Listing(
        name="zipformer-en",
        family="zipformer",
        repository="csukuangfj/sherpa-onnx-zipformer-small-en-2023-06-26",
        revision="e8add5377a6cb7b629b5a0e08d6afe7a73442814",
        licence="Apache-2.0",
        megabytes=28,
        languages=("en",),
        summary="English, in capitals",
    ),
    Listing(
        name="zipformer-vi",
        family="zipformer",
        repository="csukuangfj/sherpa-onnx-zipformer-vi-int8-2025-04-20",
        revision=None,
        licence="Apache-2.0",
        megabytes=75,
        languages=("vi",),
        summary="Vietnamese",
    ),
    Listing(
        name="canary-180m-flash",
        family="canary",
        repository="istupakov/canary-180m-flash-onnx",
        revision="92c2231a4e2b2524277fea759be967d2e6edfc49",
        licence="CC-BY-4.0",
        megabytes=779,
        languages=(),
        summary="en, de, es, fr; translates",
    ),
    Listing(
        name="cohere-transcribe",
        family="cohere",
        repository="onnx-community/cohere-transcribe-03-2026-ONNX",
        revision="31b1c6211c9000d76b077ddd23b74c9090badeba",
        licence="Apache-2.0",
        megabytes=3070,
        languages=(),
        summary="14 languages; the largest",
    ),
    Listing(
        name="sortformer-v2",
        family="sortformer",
        repository="cgus/diar_streaming_sortformer_4spk-v2-onnx",
        revision=None,
        licence="CC-BY-4.0",
        megabytes=492,
        languages=(),
        summary="who spoke when, up to 4 people",
    ),
    Listing(
        name="sortformer-v2.1",
        family="sortformer",
        repository="cgus/diar_streaming_sortformer_4spk-v2.1-onnx",
        revision=None,
        licence="NVIDIA Open Model",
        megabytes=492,
        languages=(),
        summary="who spoke when, up to 4 people",
    ),
)
CATALOG: Final = {listing.name: listing for listing in _LISTINGS}
