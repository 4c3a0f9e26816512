"""A report as text."""

from collections.abc import Callable, Iterator, Sequence

from stapes.bench.report import Accuracy, Mode, Report, Result
from stapes.bench.speed import PIECE_SECONDS
from stapes.writers.display import printable, table

MODE_TITLES = {"file": "Whole recordings", "live": f"Live, in pieces of {PIECE_SECONDS * 1000:.0f} ms"}
BUSY_NOTE = "Other programs were using this machine. Run it again when it is idle."

Rows = Callable[[Result, Result], Sequence[Sequence[str]]]
"""The cells for one result, given also stapes' at the same number of threads."""


def render(report: Report) -> str:
    return "\n".join(filter(None, _sections(report)))


def duration(seconds: float | None) -> str:
    """Three significant figures, in the unit that suits them."""
    if seconds is None:
        return "-"
    unit, size = ("s", seconds) if seconds >= 1 else ("ms", seconds * 1e3) if seconds >= 1e-3 else ("µs", seconds * 1e6)
    return f"{figure(size)} {unit}"


def figure(number: float) -> str:
    return f"{number:.{0 if number >= 100 else 1 if number >= 10 else 2}f}"


def _sections(report: Report) -> Iterator[str]:
    yield _heading(report)
    headings = ["real-time factor", "x real time", "CPU time", "spread", "stapes is"]
    yield _section(report, MODE_TITLES["file"], headings, _file_rows)
    yield _section(report, MODE_TITLES["live"], headings, _live_rows)
    title = f"Latency of each step{', live' if 'live' in report.comparisons[0][0].speed else ''}"
    yield _section(report, title, ["step", "count", "median", "95th", "99th", "worst", "share"], _step_rows)
    output = "turns" if report.family == "sortformer" else "text"
    yield _section(
        report,
        f"From the end of speech to the final {output}",
        ["caller ends the stream", "stapes hears the pause"],
        _delay_rows,
    )
    headings = ["loaded", "first turn" if output == "turns" else "first word", "peak memory"]
    yield _section(report, "A fresh process, from its start", headings, _startup_rows)
    headings = ["metric", "rate", "substituted", "deleted", "inserted", "stapes minus this, 95% interval"]
    yield _section(report, "Errors", headings, _accuracy_rows)
    yield "".join(printable(note) + "\n" for note in _notes(report, output))


def _section(report: Report, title: str, headings: Sequence[str], rows_of: Rows) -> str:
    rows = [
        [result.label, str(result.threads), *cells]
        for results in report.comparisons
        for result in results
        for cells in rows_of(result, results[0])
    ]
    # A column that is empty without a peer is left out.
    kept = [index for index, cells in enumerate(zip(*rows, strict=True)) if any(cells)]
    lines = [[row[index] for index in kept] for row in [["", "threads", *headings], *rows]]
    return f"{title}\n{table(lines, numbers_from=1)}" if rows else ""


def _heading(report: Report) -> str:
    machine, n_clips = report.machine, len(report.clips)
    audio = report.clips[0] if n_clips == 1 else f"{n_clips} recordings"
    beam = "" if report.family == "sortformer" else f", beam {report.beam_size}"
    rows = [
        ("Date", report.date),
        ("Machine", f"{machine.cpu}, {machine.cores} cores, {machine.instruction_set}, {machine.system}"),
        ("Software", ", ".join(f"{name} {version}" for name, version in machine.versions.items())),
        ("Model", f"{report.model} ({report.family}{beam}), SHA-256 {report.model_sha256[:12]}"),
        ("Audio", f"{audio}, {report.audio_seconds:.1f} s; median of {report.rounds} after a warm-up"),
    ]
    for result in report.comparisons[0]:
        rows.append((result.label, ", ".join(filter(None, [result.version, result.precision, result.method]))))
    return table(rows)


def _file_rows(result: Result, ours: Result) -> list[list[str]]:
    return _speed_rows("file", result, ours)


def _live_rows(result: Result, ours: Result) -> list[list[str]]:
    return _speed_rows("live", result, ours) if "live" in result.speed else []


def _speed_rows(mode: Mode, result: Result, ours: Result) -> list[list[str]]:
    speed, factor = result.speed[mode], result.speed[mode].real_time_factor
    spread = f"{speed.spread:.0%}" if speed.spread else ""
    lead = "" if result is ours else _lead(ours.speed[mode].seconds, speed.seconds)
    return [[f"{factor:.3g}", f"{figure(1 / factor)}x", duration(speed.cpu_seconds), spread, lead]]


def _lead(ours: float, theirs: float) -> str:
    return f"{figure(theirs / ours)}x faster" if ours <= theirs else f"{figure(ours / theirs)}x SLOWER"


def _step_rows(result: Result, ours: Result) -> list[list[str]]:
    return [
        [stage, str(step.count), *map(duration, [step.median, step.p95, step.p99, step.worst]), f"{step.share:.1%}"]
        for stage, step in result.steps.items()
    ]


def _delay_rows(result: Result, ours: Result) -> list[list[str]]:
    return [[duration(result.delay.told), duration(result.delay.by_pause)]] if result.delay else []


def _startup_rows(result: Result, ours: Result) -> list[list[str]]:
    if not (startup := result.startup):
        return []
    memory = f"{startup.peak_megabytes:.0f} MB" if startup.peak_megabytes else "-"
    return [[duration(startup.load), duration(startup.first_result), memory]]


def _accuracy_rows(result: Result, ours: Result) -> list[list[str]]:
    return [
        [
            errors.metric,
            *(f"{rate:.2%}" for rate in (errors.rate, errors.substitutions, errors.deletions, errors.insertions)),
            "" if result is ours else verdict(errors),
        ]
        for errors in result.accuracy
    ]


def verdict(theirs: Accuracy) -> str:
    """How the first engine's errors compare with these, in percentage points."""
    if theirs.difference is None:
        return "too few to tell"
    low, high = theirs.difference
    return f"{100 * low:+.2f} to {100 * high:+.2f}, {'better' if high < 0 else 'WORSE' if low > 0 else 'a tie'}"


def _notes(report: Report, output: str) -> Iterator[str]:
    ours, *peers = report.comparisons[0]
    for peer in peers:
        if found := peer.disagreement:
            amount = f"{found.share:.2%} of the {found.unit} ({found.n_differing} of {found.n_units})"
            yield f"{peer.label} differs from stapes {ours.precision} in {amount}."
    if not any(ours.texts):
        yield f"stapes found no {output} in this audio, so these times may say little about speech."
    if report.busy:
        yield BUSY_NOTE
    if (most := max(result.threads for results in report.comparisons for result in results)) > report.machine.cores:
        yield f"{most} threads had to share {report.machine.cores} cores."
