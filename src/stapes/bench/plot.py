"""A report as a picture."""

from pathlib import Path
from typing import TYPE_CHECKING, Final

from stapes.bench.display import BUSY_NOTE, MODE_TITLES, figure
from stapes.bench.report import Mode, Report
from stapes.writers.pictures import new_picture, save_picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OURS: Final = "#1f6fb2"
THEIRS: Final = "#a6adb4"


def plot(report: Report, path: Path) -> None:
    """A panel of speeds for each mode."""
    modes = list(report.comparisons[0][0].speed)
    n_bars = sum(map(len, report.comparisons))
    picture = new_picture(height=1.1 + len(modes) * (0.9 + 0.35 * n_bars))
    title = f"{Path(report.model).name} on {report.machine.cpu} ({report.machine.instruction_set})"
    picture.suptitle(title, parse_math=False, fontweight="bold")
    panels = picture.subplots(len(modes), sharex=True, squeeze=False)[:, 0]
    for panel, mode in zip(panels, modes, strict=True):
        _draw_speeds(panel, report, mode)
    panels[-1].set_xlabel("Times faster than real time")
    caption = f"{report.date[:10]}, model {report.model_sha256[:12]}" + f"\n{BUSY_NOTE}" * report.busy
    picture.supxlabel(caption, fontsize="small", color="#b3261e" if report.busy else "#555555")
    save_picture(picture, path)


def _draw_speeds(panel: "Axes", report: Report, mode: Mode) -> None:
    results = [(result, result is results[0]) for results in report.comparisons for result in results]
    draw_bars(
        panel,
        [f"{result.label}, {result.threads} thread{'s' * (result.threads > 1)}" for result, _ in results],
        [1 / result.speed[mode].real_time_factor for result, _ in results],
        [OURS if is_ours else THEIRS for _, is_ours in results],
    )
    panel.set_title(MODE_TITLES[mode], loc="left")


def draw_bars(panel: "Axes", names: list[str], ratios: list[float], colours: list[str]) -> None:
    """Labelled bars from the top down, with a line at 1."""
    bars = panel.barh(range(len(names)), ratios, color=colours, height=0.7)
    panel.bar_label(bars, [f"{figure(ratio)}×" for ratio in ratios], padding=4)
    panel.set_yticks(range(len(names)), names)
    panel.tick_params(left=False)
    panel.invert_yaxis()
    panel.axvline(1, color="#333333", linewidth=0.8, linestyle="--")
    panel.margins(x=0.12)
    panel.spines[["top", "right", "left"]].set_visible(False)
