"""Python with nothing but stapes and the few packages that the manual lists for running an export."""

import re
import subprocess
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from stored_exports import EXPORTS

import stapes

from support import ROOT, STREAMING_MODEL, clips, plain

PACKAGES = re.findall(r"--no-deps \S+\.whl (.*)", (ROOT / "docs/raspberry-pi.md").read_text())[0].split()
STORED = EXPORTS / "format-1"
CLIP = clips()[0]


def install(folder, *names):
    for package in map(distribution, names):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (folder / name).symlink_to(package.locate_file(name))


@pytest.fixture
def site(tmp_path_factory):
    """The `site-packages` of a new environment."""
    environment = tmp_path_factory.mktemp("environment")
    venv.create(environment, symlinks=True)
    (folder,) = environment.glob("lib/*/site-packages")
    (folder / "stapes").symlink_to(Path(stapes.__file__).parent)
    install(folder, *PACKAGES)
    return folder


@pytest.fixture
def python(site, tmp_path):
    def run(*arguments):
        command, environment = [site.parents[2] / "bin/python", *arguments], {"HOME": str(tmp_path)}
        return subprocess.run(command, input=CLIP.pcm, capture_output=True, env=environment, cwd=tmp_path, check=False)

    yield run
    assert list(tmp_path.iterdir()) == [], "it wrote to the disk"


def test_the_command_transcribes_a_stream(python):
    result = python("-m", "stapes", "listen", "--model", STORED / "zipformer-streaming")
    assert (plain(result.stdout.decode()), result.stderr) == (CLIP.text, b"")


def test_every_family_takes_a_stream_at_another_rate(python):
    code = """if True:
        import sys, stapes, stapes.loading
        pcm = sys.stdin.buffer.read()
        for folder in sys.argv[1:]:
            if stapes.loading.is_diarizer(folder):
                stream = stapes.load_diarizer(folder).stream(sample_rate=24_000)
            else:
                stream = stapes.load(folder).stream(sample_rate=24_000, language="en")
            stream.feed(pcm[:32_000])
            stream.finish()
            print(folder)
    """
    folders = [str(folder) for folder in STORED.glob("*/")]
    result = python("-c", code, *folders)
    assert (result.returncode, result.stdout.decode().splitlines()) == (0, folders), result.stderr


def test_with_av_it_measures_the_device(python, site):
    install(site, "av")
    result = python("-m", "stapes", "bench", "--model", STORED / "zipformer-offline", "--rounds", "1", "--threads", "1")
    assert (result.returncode, b"Software" in result.stdout) == (0, True), result.stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["transcribe", CLIP.path, "--model", STORED / "whisper"], "pip install av"),
        (["listen", "--model", STORED / "whisper", "--hotword", "stapes"], "pip install tiktoken"),
        (["listen", "--model", STORED / "whisper", "--language", "zh-TW"], "pip install opencc"),
        (["listen", "--model", "whisper-tiny"], "needs huggingface_hub.*`stapes export`"),
        (["listen", "--model", STREAMING_MODEL, "--no-accelerate"], "needs onnxruntime.*`stapes export`"),
    ],
    ids=["file", "hotwords", "script", "download", "graph"],
)
def test_what_needs_another_package_says_so_in_one_line(python, arguments, remedy):
    result = python("-m", "stapes", *arguments)
    assert result.returncode == 1
    assert re.fullmatch(rf"stapes: error: .*{remedy}\n", result.stderr.decode())
