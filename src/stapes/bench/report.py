"""What a benchmark finds. Saved as JSON, it has these names. Times are seconds."""

import platform
import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, Self, TypeAlias

from stapes._version import __version__
from stapes.nn import instruction_set
from stapes.nn.cores import usable_cores

Mode: TypeAlias = Literal["file", "live"]


@dataclass(frozen=True, slots=True)
class Machine:
    cpu: str
    cores: int
    instruction_set: str
    system: str
    versions: dict[str, str]

    @classmethod
    def current(cls) -> Self:
        versions = {"stapes": __version__, "Python": platform.python_version()}
        with suppress(PackageNotFoundError):  # An export runs without it.
            versions["onnxruntime"] = version("onnxruntime")
        return cls(
            _cpu_name(), usable_cores(), instruction_set(), f"{platform.system()} {platform.machine()}", versions
        )


def _cpu_name() -> str:
    with suppress(OSError):
        # A Raspberry Pi names its board last, as "Model".
        if names := re.findall(r"^(?:model name|Model)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return str(names[-1])
    return platform.processor() or platform.machine()


@dataclass(frozen=True, slots=True)
class Speed:
    """Each clip's median over the rounds, added up."""

    seconds: float
    cpu_seconds: float
    real_time_factor: float
    """Seconds of work for each second of audio."""
    spread: float
    """The slowest round less the fastest, as a fraction of `seconds`."""


@dataclass(frozen=True, slots=True)
class Latency:
    """The times that one kind of step took."""

    count: int
    median: float
    p95: float | None
    """None for fewer than 20 steps, as `p99` is for fewer than 100: so few say nothing of the rare ones."""
    p99: float | None
    worst: float
    share: float
    """Their sum, as a fraction of the whole run's time. Steps on several threads can exceed 1."""


@dataclass(frozen=True, slots=True)
class Delay:
    """From the end of speech to the final text."""

    told: float
    """When the caller ends the stream there, as a push-to-talk button does."""
    by_pause: float | None
    """When silence follows and the engine must notice, if it can."""


@dataclass(frozen=True, slots=True)
class Startup:
    """A fresh process with a prepared model. Its times include starting Python and importing the engine."""

    load: float
    first_result: float
    peak_megabytes: float | None


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Rates are fractions of the references' words, or of their characters for CER."""

    metric: Literal["WER", "CER"]
    n_units: int
    rate: float
    substitutions: float
    deletions: float
    insertions: float
    difference: tuple[float, float] | None = None
    """The 95% interval of the first engine's rate less this one's."""


@dataclass(frozen=True, slots=True)
class Disagreement:
    """How much of a result is not as the first engine has it."""

    unit: Literal["words", "speaker frames"]
    n_differing: int
    n_units: int
    share: float


@dataclass(slots=True)
class Result:
    """One engine at one number of threads."""

    label: str
    version: str
    precision: str
    method: str
    threads: int
    speed: dict[Mode, Speed] = field(default_factory=dict)
    steps: dict[str, Latency] = field(default_factory=dict)
    delay: Delay | None = None
    startup: Startup | None = None
    accuracy: list[Accuracy] = field(default_factory=list)
    disagreement: Disagreement | None = None
    texts: list[str] = field(default_factory=list)
    """What it made of each clip."""


@dataclass(frozen=True, slots=True)
class Report:
    date: str
    machine: Machine
    busy: bool
    """Whether other programs were using the machine, which makes the times too long."""
    model: str
    model_sha256: str
    """Of the model's files, one after another in order of name."""
    family: str
    beam_size: int
    clips: list[str]
    audio_seconds: float
    rounds: int
    comparisons: list[list[Result]]
    """For each number of threads: stapes, then its peers."""
