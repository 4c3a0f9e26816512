"""A session's settings, as `session.update` changes them and `session.updated` reports them."""

from dataclasses import dataclass, field, replace
from functools import cache
from secrets import token_hex
from typing import Any, Self, TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

from stapes.audio.chunks import check_sample_rate
from stapes.server.limits import RefusalError, invalid

Fields: TypeAlias = dict[str, Any]

LOGPROBS = "item.input_audio_transcription.logprobs"
PARTIAL_TEXT = "item.input_audio_transcription.partial"
"""Our own addition to `include`. OpenAI has no event for text that may still change."""

_G711_CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}
_SERVER_VAD: Fields = {"type": "server_vad", "threshold": 0.5, "prefix_padding_ms": 300, "silence_duration_ms": 500}
_SILENCE_MS_BY_EAGERNESS = {"high": 500, "medium": 800, "auto": 800, "low": 1_500}
_SHORTEST_SILENCE_MS = 100
_MODELS_WITHOUT_TURN_DETECTION = ("gpt-live-transcribe", "gpt-realtime-whisper")

# What each field may hold beside null: a type, one of a tuple, a list of such values, or more fields.
_TRANSCRIPTION = {"model": str, "language": str, "languages": [str], "keywords": [str], "prompt": str, "delay": str}
_TURN_DETECTION = {
    "type": ("server_vad", "semantic_vad"),
    "eagerness": tuple(_SILENCE_MS_BY_EAGERNESS),
    **dict.fromkeys(["threshold", "prefix_padding_ms", "silence_duration_ms", "idle_timeout_ms"], float),
    **dict.fromkeys(["create_response", "interrupt_response"], bool),
}
_INPUT = {
    "format": {"type": ("audio/pcm", *_G711_CODECS), "rate": float},
    "transcription": _TRANSCRIPTION,
    "turn_detection": _TURN_DETECTION,
    "noise_reduction": {"type": str, "strength": float},
}
_SESSION = {
    "type": ("transcription",),
    "include": [(LOGPROBS, PARTIAL_TEXT)],
    "audio": {"input": _INPUT},
    **dict.fromkeys(["id", "object", "expires_at"], object),  # A client may send back what it was sent.
}
_LARGEST_NUMBER = 1_000_000


@dataclass(frozen=True, slots=True)
class AudioFormat:
    type: str = "audio/pcm"
    rate: int = 24_000

    @classmethod
    def of(cls, fields: Fields) -> Self:
        if fields.get("type") in _G711_CODECS:
            return cls(fields["type"], 8_000)
        return cls() if fields.get("rate") is None else cls(rate=check_sample_rate(fields["rate"]))

    @property
    def sample_bytes(self) -> int:
        return 1 if self.type in _G711_CODECS else 2

    def samples(self, audio: bytes) -> NDArray[np.int16]:
        if self.type in _G711_CODECS:
            return _g711_levels(_G711_CODECS[self.type])[np.frombuffer(audio, np.uint8)]
        return np.frombuffer(audio, "<i2")

    def fields(self) -> Fields:
        return {"type": self.type} if self.type in _G711_CODECS else {"type": self.type, "rate": self.rate}


@cache
def _g711_levels(codec: str) -> NDArray[np.int16]:
    """The sample that each byte stands for."""
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.sample_rate, decoder.layout = 8_000, "mono"
    [frame] = decoder.decode(av.Packet(bytes(range(256))))
    return np.array(frame.to_ndarray()[0], np.int16)


@dataclass(frozen=True, slots=True)
class Session:
    transcription: Fields
    format: AudioFormat = AudioFormat()
    turn_detection: Fields | None = field(default_factory=_SERVER_VAD.copy)
    noise_reduction: Fields | None = None
    include: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: f"sess_{token_hex(12)}")

    @property
    def languages(self) -> list[str]:
        one = self.transcription.get("language")
        return [one] if one else self.transcription.get("languages", [])

    @property
    def endpoint_silence(self) -> float | None:
        if not self.turn_detection:
            return None
        if self.turn_detection["type"] == "semantic_vad":
            return _SILENCE_MS_BY_EAGERNESS[self.turn_detection.get("eagerness", "auto")] / 1_000
        return float(max(self.turn_detection["silence_duration_ms"], _SHORTEST_SILENCE_MS)) / 1_000

    @property
    def prefix_padding(self) -> float:
        return float((_SERVER_VAD | (self.turn_detection or {}))["prefix_padding_ms"]) / 1_000

    def updated(self, update: Fields) -> Self:
        """A field that is left out keeps its value, and null switches one off."""
        _check(update, _SESSION, "session")
        given = (update.get("audio") or {}).get("input") or {}
        return replace(
            self,
            transcription=self._transcription_after(given.get("transcription") or {}),
            format=AudioFormat.of(given["format"] or {}) if "format" in given else self.format,
            turn_detection=self._turn_detection_after(given),
            noise_reduction=given.get("noise_reduction", self.noise_reduction),
            include=update.get("include", self.include) or [],
        )

    def _transcription_after(self, given: Fields) -> Fields:
        replaced = {"language": None, "languages": None} if given.keys() & {"language", "languages"} else {}
        return _without_nulls(self.transcription | replaced | given)

    def _turn_detection_after(self, given: Fields) -> Fields | None:
        if "turn_detection" not in given:
            # Clients that name these models commit by themselves, and would find the buffer empty if we did too.
            commits = (given.get("transcription") or {}).get("model") in _MODELS_WITHOUT_TURN_DETECTION
            return None if commits else self.turn_detection
        if given["turn_detection"] is None:
            return None
        before, changes = self.turn_detection or _SERVER_VAD, _without_nulls(given["turn_detection"])
        if changes.get("type", before["type"]) != before["type"]:
            before = _SERVER_VAD if changes["type"] == "server_vad" else {}
        return before | changes

    def fields(self) -> Fields:
        audio_input = {
            "format": self.format.fields(),
            "transcription": self.transcription,
            "noise_reduction": self.noise_reduction,
            "turn_detection": self.turn_detection,
        }
        kind = {"object": "realtime.transcription_session", "type": "transcription"}
        return {"id": self.id, **kind, "include": self.include or None, "audio": {"input": audio_input}}


def _without_nulls(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _check(value: Any, allowed: Any, path: str) -> None:
    if isinstance(allowed, dict):
        _check(value, dict, path)
        for name, part in _without_nulls(value).items():
            inner = f"{path}.{name[:80]}"
            if name not in allowed:
                raise RefusalError(400, "unknown_parameter", f"a transcription session has no {inner}", inner)
            _check(part, allowed[name], inner)
    elif isinstance(allowed, list):
        _check(value, list, path)
        for part in value:
            _check(part, allowed[0], path)
    elif isinstance(allowed, tuple):
        if value not in allowed:
            raise invalid(path, f"{path} must be {' or '.join(allowed)}")
    elif allowed is float:
        if type(value) not in (int, float) or not 0 <= value <= _LARGEST_NUMBER:
            raise invalid(path, f"{path} must be a number from 0 to {_LARGEST_NUMBER}")
    elif not isinstance(value, allowed):
        raise invalid(path, f"{path} must be of type {allowed.__name__}")
