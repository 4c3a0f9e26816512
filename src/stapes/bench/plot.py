"""A report as a picture."""

from pathlib import Path
from typing import Final

from stapes.bench.display import MODE_TITLES, figure
from stapes.bench.report import Mode, Report
from stapes.errors import ArgumentError, MissingExtraError, StorageError

try:
    from matplotlib.axes import Axes
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure
except ImportError as error:
    raise MissingExtraError("plots need matplotlib: pip install 'stapes[plot]'") from error

OURS: Final = "#1f6fb2"
THEIRS: Final = "#a6adb4"


def check_picture_name(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ArgumentError(f"cannot tell what kind of picture {path} should be; end its name with .png, .svg or .pdf")


def plot(report: Report, path: Path) -> None:
    """A panel of speeds for each mode."""
    modes = list(report.comparisons[0][0].speed)
    n_bars = sum(map(len, report.comparisons))
    picture = Figure(figsize=(8, 0.7 + len(modes) * (0.9 + 0.35 * n_bars)), layout="constrained")
    title = f"{Path(report.model).name} on {report.machine.cpu} ({report.machine.instruction_set})"
    picture.suptitle(title, parse_math=False, fontweight="bold")
    panels = picture.subplots(len(modes), sharex=True, squeeze=False)[:, 0]
    for panel, mode in zip(panels, modes, strict=True):
        _draw_speeds(panel, report, mode)
    panels[-1].set_xlabel("Times faster than real time")
    save(picture, path)


def _draw_speeds(panel: Axes, report: Report, mode: Mode) -> None:
    results = [(result, result is results[0]) for results in report.comparisons for result in results]
    draw_bars(
        panel,
        [f"{result.label}, {result.threads} thread{'s' * (result.threads > 1)}" for result, _ in results],
        [1 / result.speed[mode].real_time_factor for result, _ in results],
        [OURS if is_ours else THEIRS for _, is_ours in results],
    )
    panel.set_title(MODE_TITLES[mode], loc="left")


def draw_bars(panel: Axes, names: list[str], ratios: list[float], colours: list[str]) -> None:
    """Labelled bars from the top down, with a line at 1."""
    bars = panel.barh(range(len(names)), ratios, color=colours, height=0.7)
    panel.bar_label(bars, [f"{figure(ratio)}×" for ratio in ratios], padding=4)
    panel.set_yticks(range(len(names)), names)
    panel.tick_params(left=False)
    panel.invert_yaxis()
    panel.axvline(1, color="#333333", linewidth=0.8, linestyle="--")
    panel.margins(x=0.12)
    panel.spines[["top", "right", "left"]].set_visible(False)


def save(picture: Figure, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.savefig(path, dpi=150)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
