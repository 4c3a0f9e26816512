"""The README's chart: each family's speed relative to its peer."""

from pathlib import Path
from typing import Any

from matplotlib.patches import Patch

from stapes.bench.plot import OURS, THEIRS, draw_bars
from stapes.writers.pictures import new_picture, save_picture

_RANDOM = "#8fb8dc"
_LOSS = "#c8553d"
# The peer, then each bar's label, case, figure and whether its weights are trained.
_BARS = {
    "faster-whisper": [
        ("Whisper-base, short clips", "whisper-clips", "file", True),
        ("Whisper-base, 10 minutes", "whisper-long", "file", True),
        ("Whisper-base, meetings", "whisper-meetings", "file", True),
    ],
    "sherpa-onnx": [
        ("Zipformer 3.3 M, live", "zipformer-trained", "live", True),
        ("Zipformer 66 M, live", "zipformer-streaming", "live", False),
        ("X-ASR, live", "zipformer-xasr", "live", False),
        ("Zipformer, offline", "zipformer-offline", "file", False),
    ],
    "onnx-asr": [("Canary, float32", "canary", "float32", False), ("Canary, int8", "canary", "int8", False)],
    "onnxruntime": [
        ("Sortformer, float32", "sortformer", "float32", False),
        ("Sortformer, int8", "sortformer", "int8", False),
        ("Cohere, decoder step", "cohere", "step on 10 s", False),
    ],
}


def draw_chart(saved: dict[str, Any], path: Path) -> None:
    """Draw those bars whose cases are in `saved`, which is what the runner writes as JSON."""
    values = {(case, figure["name"]): figure["value"] for case, figures in saved["cases"].items() for figure in figures}
    groups = {
        peer: found
        for peer, bars in _BARS.items()
        if (found := [(label, values[case, name], real) for label, case, name, real in bars if (case, name) in values])
    }
    if not groups:
        raise SystemExit("none of the cases that have run is part of the chart")
    heights = [len(bars) for bars in groups.values()]
    picture = new_picture(height=1.4 + 0.3 * sum(heights) + 0.35 * len(heights))
    panels = picture.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (peer, bars) in zip(panels, groups.items(), strict=True):
        labels, ratios, _ = map(list, zip(*bars, strict=True))
        draw_bars(panel, labels, ratios, [_LOSS if ratio < 1 else OURS if real else _RANDOM for _, ratio, real in bars])
        panel.set_ylim(len(bars) - 0.5, -0.5)
        title = "the published graph in onnxruntime" if peer == "onnxruntime" else peer
        panel.set_title(f"against {title}", loc="left", fontsize=10, fontweight="bold", pad=3)
        panel.spines["bottom"].set(visible=panel is panels[-1], color=THEIRS)
        panel.tick_params(bottom=panel is panels[-1])
    machine = saved["machine"]
    panels[-1].set_xlabel(f"One thread of {machine['cpu']} ({machine['instruction_set']}); the dashed line is the peer")
    picture.suptitle("How many times as fast stapes is", fontweight="bold")
    kinds = [Patch(color=OURS, label="trained weights"), Patch(color=_RANDOM, label="full size, random weights")]
    picture.legend(handles=kinds, loc="outside lower center", ncols=2, frameon=False)
    save_picture(picture, path)
