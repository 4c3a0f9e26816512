"""Recording from a microphone, through the optional sounddevice package."""

import logging
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

from stapes.errors import AudioError, MissingExtraError
from stapes.protocols import Floats

_BLOCK_SECONDS = 0.02
_DEAD_AFTER_SECONDS = 5.0
_log = logging.getLogger("stapes")


class Microphone:
    """Records until it is closed, and yields mono chunks at `sample_rate`. They queue up while the reader is busy."""

    def __init__(self, device: int | str | None = None, sample_rate: int | None = None) -> None:
        """`device` is a number or part of a name, and `sample_rate` defaults to the device's own."""
        try:
            import sounddevice
        except ImportError as error:
            raise MissingExtraError("the microphone needs sounddevice: pip install 'stapes[microphone]'") from error
        except OSError as error:
            raise MissingExtraError("the microphone needs PortAudio: apt install libportaudio2") from error
        self._queue: SimpleQueue[tuple[Floats, bool]] = SimpleQueue()
        try:
            self.sample_rate = sample_rate or round(sounddevice.query_devices(device, "input")["default_samplerate"])
            block = round(_BLOCK_SECONDS * self.sample_rate)
            self._stream = sounddevice.InputStream(self.sample_rate, block, device, channels=1, callback=self._store)
            self._stream.start()
        except (ValueError, sounddevice.PortAudioError) as error:
            inputs = [f"{d['index']} ({d['name']})" for d in sounddevice.query_devices() if d["max_input_channels"]]
            choice = f"the inputs are {', '.join(inputs)}" if inputs else "this computer has no audio input"
            raise AudioError(f"cannot open the microphone ({error}); {choice}") from error

    def close(self) -> None:
        """Stop recording. What has been recorded can still be taken."""
        self._stream.close()

    @property
    def seconds_waiting(self) -> float:
        """How far the reader has fallen behind."""
        return self._queue.qsize() * _BLOCK_SECONDS

    def __iter__(self) -> Iterator[Floats]:
        while not (self._stream.closed and self._queue.empty()):
            try:
                chunk, overflowed = self._queue.get(timeout=_DEAD_AFTER_SECONDS)
            except Empty:
                raise AudioError("the microphone stopped sending audio; is it still plugged in?") from None
            if overflowed:
                _log.warning("The sound system dropped some audio because the computer is too busy")
            yield chunk

    def _store(self, block: Floats, _frames: int, _time: object, status: Any) -> None:
        self._queue.put((block[:, 0].copy(), bool(status.input_overflow)))
