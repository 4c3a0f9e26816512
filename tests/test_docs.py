"""The manual's code runs, its options exist and its links lead somewhere."""

import re
import shutil

import click
import pytest

import stapes
from stapes.audio import microphone
from stapes.cli import stapes as command_line
from stapes.sources.catalog import CATALOG

from support import MINIATURES, RATE, ROOT, STREAMING_MODEL, clips, plain

CLIP = clips()[0]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
SMALL_MODELS = {"whisper": "whisper-tiny", "zipformer": STREAMING_MODEL}


class Microphone:
    """It hears one clip at 48 kHz, in chunks of half a second."""

    sample_rate = 3 * RATE

    def __iter__(self):
        samples, step = CLIP.samples.repeat(3), self.sample_rate // 2
        return (samples[start : start + step] for start in range(0, len(samples), step))

    def close(self):
        pass


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", text_of(page), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if blocks(page, "python") and page.name != "servers.md"])  # test_openai.py runs that one.
def test_the_python_runs(page, tmp_path, monkeypatch, capsys):
    load, load_diarizer = stapes.load, stapes.load_diarizer
    monkeypatch.setattr(stapes, "load", lambda name, **_: load(SMALL_MODELS[CATALOG[name].family], threads=1))
    monkeypatch.setattr(stapes, "load_diarizer", lambda name: load_diarizer(MINIATURES / CATALOG[name].family))
    monkeypatch.setattr(microphone, "Microphone", Microphone)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").mkdir()
    for name in ("talk.mp3", "meeting.wav", "examples/hello.wav"):
        shutil.copy(CLIP.path, name)
    code = "\n".join(blocks(page, "python"))
    exec(code, {})
    assert ("turn on the light" in plain(capsys.readouterr().out)) == ("print(" in code)


def test_every_command_in_the_manual_parses():
    pattern = re.compile(rf"stapes ({'|'.join(command_line.commands)})\b([^`#<>|\n]*)")
    lines = [found for page in PAGES for found in pattern.findall(text_of(page).replace("\\\n", ""))]
    assert {name for name, _ in lines} == set(command_line.commands)
    for name, arguments in lines:
        command = command_line.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments.split())


@each(PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page_and_the_models_page_every_model():
    readme, models = text_of(ROOT / "README.md"), text_of(ROOT / "docs/models.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name}) |" not in readme] == []
    for name, listing in CATALOG.items():
        assert re.search(rf"\| `{name}` \|.*\| `{listing.repository}` \|", models), name
