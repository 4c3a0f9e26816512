"""The README's chart: error rate against speed, for stapes and its peers on the same models and utterances."""

from pathlib import Path
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from stapes.bench.plot import OURS, THEIRS
from stapes.writers.pictures import new_picture, save_picture

# Each model, with the cases that measure it and the prefix of their figures.
_MODELS = {
    "Parakeet": [("parakeet-clips", "")],
    "whisper-base": [("whisper-openvino", "utterances: "), ("whisper-clips", "")],
    "Zipformer 3.3 M": [("zipformer-trained", "")],
}
_PEER_NAMES = {"openvino-genai": "OpenVINO"}


def _points(saved: dict[str, Any], cases: list[tuple[str, str]]) -> dict[str, tuple[float, float]]:
    """Each engine's speed and error rate, from the first case that has them."""
    points: dict[str, tuple[float, float]] = {}
    for case, prefix in cases:
        values = {figure["name"].removeprefix(prefix): figure["value"] for figure in saved["cases"].get(case, [])}
        for engine in [name.removeprefix("speed of ") for name in values if name.startswith("speed of ")]:
            points.setdefault(engine, (values[f"speed of {engine}"], values[f"WER of {engine}"]))
    return points


def draw_chart(saved: dict[str, Any], path: Path) -> None:
    """Draw those models whose cases are in `saved`, which is what the runner writes as JSON."""
    models = {model: points for model, cases in _MODELS.items() if (points := _points(saved, cases))}
    if not models:
        raise SystemExit("none of the cases that have run is part of the chart")
    picture = new_picture(height=3.8)
    panel = picture.subplots()
    for model, points in models.items():
        ours = points.pop("stapes")
        panel.scatter(*ours, s=90, color=OURS, zorder=3)
        panel.annotate(model, ours, (9, 0), textcoords="offset points", va="center", color=OURS, fontweight="bold")
        for rank, (peer, point) in enumerate(sorted(points.items(), key=lambda item: item[1][1], reverse=True)):
            panel.plot(*zip(point, ours, strict=True), color=THEIRS, linewidth=0.8)
            panel.scatter(*point, s=45, color=THEIRS, zorder=3)
            name, shift = _PEER_NAMES.get(peer, peer), (0, -14 if rank else 7)
            panel.annotate(name, point, shift, textcoords="offset points", ha="center", fontsize=9, color="#555")
    machine = saved["machine"]
    panel.set(xscale="log", xlim=(5.5, 2400), ylim=(0, 23), ylabel="Words wrong, %")
    panel.set_xlabel(f"Times faster than real time, on one core of an {machine['cpu']} ({machine['instruction_set']})")
    panel.xaxis.set(major_locator=FixedLocator([10, 20, 50, 100, 200, 500, 1000]), minor_locator=NullLocator())
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_title("Errors against speed on 82 utterances of read English", loc="left", fontweight="bold")
    keys = [Line2D([], [], marker="o", linestyle="", color=color) for color in (OURS, THEIRS)]
    panel.legend(keys, ["stapes", "the same model on a peer"], loc="upper left", frameon=False)
    save_picture(picture, path)
