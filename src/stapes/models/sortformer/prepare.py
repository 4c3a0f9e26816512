"""Building the faster form of a Sortformer graph, and holding it against the published one."""

from pathlib import Path

import numpy as np

from stapes.features import log_mel
from stapes.models.fastconformer.rewrites import rewrite_fastconformer
from stapes.models.sortformer.geometry import LATENCIES, MELS_PER_FRAME
from stapes.models.sortformer.network import Network
from stapes.onnx.editing import save
from stapes.onnx.published import open_published
from stapes.onnx.quantize import int8_or, quantize_products
from stapes.onnx.reading import read_graph
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings
from stapes.sources.checks import EXACT_SPEAKERS, INT8_NETWORK, require_agreement, speech_like

_USUAL_FRAMES = max(geometry.frames_per_step for geometry in LATENCIES.values())
_PROBE_MELS = 100 * MELS_PER_FRAME - 3  # The last frame is short, as it is at the end of a recording.
_TOLERANCES = {"float32": EXACT_SPEAKERS, "int8": INT8_NETWORK["sortformer"]}


def prepare(source: Path, target: Path, settings: LoadSettings) -> None:
    """Write the rewritten graph to `target`. An int8 graph's check is loose, so its float32 form is checked first."""
    reference = Network(open_published(source, settings))
    width, n_speakers = reference.width, reference.n_speakers
    probes = _probes(reference)
    expected = [reference.step(*probe) for probe in probes]
    del reference  # Each of the steps below holds a copy of the weights too.
    rewritten = target.with_name("float32.onnx") if settings.precision == "int8" else target
    _rewrite(source, rewritten)
    _check(rewritten, settings, probes, expected, "float32")
    if settings.precision == "int8":
        _quantize(rewritten, target, width, n_speakers)
        for file in list(target.parent.glob(f"{rewritten.name}*")):
            file.unlink()
        _check(target, settings, probes, expected, "int8")


def _rewrite(source: Path, target: Path) -> None:
    model = read_graph(source)
    rewrite_fastconformer(model, _USUAL_FRAMES)
    save(model, target)


def _quantize(source: Path, target: Path, width: int, n_speakers: int) -> None:
    def is_first_or_last(weights: Floats) -> bool:
        """These two cost little and matter most. Only the first takes more inputs than a feed-forward layer has."""
        return len(weights) > 4 * width or weights.shape[1:] == (n_speakers,)

    model = read_graph(source)
    quantize_products(model, int8_or("7-bit"), keep=is_first_or_last)
    save(model, target)


def _probes(network: Network) -> list[tuple[Floats, Floats, Floats]]:
    """The shortest step, the longest whose positions are stored, and the first whose positions are not."""
    mels = log_mel(speech_like(16), network.features)
    nothing = np.zeros((0, network.width), np.float32)
    chunk, heard = mels[:_PROBE_MELS], network.step(mels[_PROBE_MELS:], nothing, nothing)[1]
    probes = [(mels[:1], nothing, nothing)]
    for n_frames in (_USUAL_FRAMES, _USUAL_FRAMES + 1):
        remembered = np.resize(heard, (n_frames + len(chunk) // -MELS_PER_FRAME, network.width))
        probes.append((chunk, remembered[len(heard) :], remembered[: len(heard)]))
    return probes


def _check(
    file: Path,
    settings: LoadSettings,
    probes: list[tuple[Floats, Floats, Floats]],
    expected: list[tuple[Floats, Floats]],
    precision: str,
) -> None:
    network = Network(Session(file, settings))
    for probe, (probabilities, embeddings) in zip(probes, expected, strict=True):
        actual = network.step(*probe)
        what = f"{precision} graph at {len(probabilities)} frames"
        require_agreement(what, _logits(actual[0]), _logits(probabilities), _TOLERANCES[precision])
        require_agreement(what, actual[1], embeddings, _TOLERANCES[precision])


def _logits(probabilities: Floats) -> Floats:
    """A trained model's probabilities lie so near 0 and 1 that they would hide a fault."""
    bounded = np.clip(probabilities, 1e-4, 1 - 1e-4)  # Beyond this, onnxruntime's sigmoid is mostly rounding.
    logits: Floats = np.log(bounded / (1 - bounded))
    return logits
