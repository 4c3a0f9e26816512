import json
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes import Segment, Transcript, Word
from stapes.errors import ArgumentError
from stapes.writers import FORMATS, CueLimits, render
from stapes.writers.cues import CueMaker, make_cues
from stapes.writers.display import columns

MONOLOGUE = (
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of foolishness. "
    "We had everything before us. We had nothing before us, we were all going direct to Heaven, and we were all going "
    "direct the other way. In short, the period was so far like the present period that nobody could tell them apart."
)


def spoken(words, start=0.0, pace=0.4, speaker=None, gap=" "):
    timed = tuple(Word(word, start + n * pace, start + (n + 1) * pace, 0.9, speaker) for n, word in enumerate(words))
    return Segment(gap.join(words), start, timed[-1].end, speaker=speaker, words=timed)


def transcript_of(*segments):
    return Transcript(" ".join(segment.text for segment in segments), segments, "en", segments[-1].end + 0.1)


def texts(transcript):
    return [" ".join(cue.lines) for cue in make_cues(transcript, CueLimits())]


def test_a_monologue_breaks_at_punctuation():
    cues = texts(transcript_of(spoken(MONOLOGUE.split())))
    assert " ".join(cues) == MONOLOGUE
    assert "We had everything before us." in cues
    assert sum(cue[-1] not in ".," for cue in cues) <= 1  # The last sentence is too long for one cue.


def test_speakers_and_long_pauses_end_a_cue():
    transcript = transcript_of(
        spoken(["so"], 0, speaker=0), spoken(["no"], 0.4, speaker=1), spoken(["go"], 3, speaker=1)
    )
    assert texts(transcript) == ["so", "no", "go"]
    assert render(transcript, "srt").splitlines()[2::4] == ["[Speaker 1] so", "[Speaker 2] no", "go"]
    assert render(transcript, "vtt").splitlines()[3::3] == ["<v Speaker 1>so", "<v Speaker 2>no", "<v Speaker 2>go"]
    assert render(transcript, "txt") == "Speaker 1: so\nSpeaker 2: no\nSpeaker 2: go\n"


def test_chinese_gains_no_spaces_and_no_line_starts_with_a_mark():
    words = [*"今天天气很", "好，", *"我们一起去公园散步然后再去商店买一些水果和蔬", "菜。"] * 3
    cues = make_cues(transcript_of(spoken(words, pace=0.15, gap="")), CueLimits())
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines) == "".join(words)
    assert max(map(len, lines)) <= 21
    assert all(cue.lines[-1][-1] == "。" for cue in cues)
    assert not any(line[0] in "，。" for line in lines)


def test_without_word_times_the_segment_is_shared_out():
    cues = make_cues(transcript_of(Segment(MONOLOGUE, 10.0, 40.0)), CueLimits())
    assert (cues[0].start, cues[-1].end) == (10.0, pytest.approx(40.0, abs=0.11))
    assert all(cue.end - cue.start <= 7 + 1e-9 for cue in cues)


@pytest.mark.parametrize("pair", ["Mr. Quilter", "Dr. J. Watson", "Dr Who", "25 km", "the harbour", "die Stadt"])
def test_no_line_ends_between_words_that_belong_together(pair):
    for n_before in range(20):
        words = ["word"] * n_before + pair.split() + ["word"] * 20
        cues = make_cues(transcript_of(spoken(words)), CueLimits())
        assert any(pair in line for cue in cues for line in cue.lines)


def test_a_fast_cue_takes_the_quiet_after_it_and_then_before_it():
    fast = ["Nobody", "could", "have", "read", "these", "words", "in", "so", "short", "a", "time."]
    (alone, _), (pressed, following) = (
        make_cues(transcript_of(spoken(fast, 5, 0.15), spoken(["Yes."], then, speaker=1)), CueLimits())
        for then in (20, 7.5)
    )
    assert (alone.start, 15 < len(" ".join(fast)) / (alone.end - alone.start) <= 17.1) == (5, True)
    assert (pressed.start, pressed.end, following.start) == (4.5, 7.5, 7.5)


def test_a_fast_cue_without_quiet_borrows_from_a_slow_one():
    fast = spoken(["Nobody", "could", "have", "read", "these", "words", "in", "so", "short", "a", "time."], pace=0.22)
    first, second = make_cues(
        transcript_of(fast, spoken(["And", "so", "we", "go", "on", "at", "a", "gentler", "pace."], fast.end, 0.5)),
        CueLimits(),
    )
    assert len(fast.text) / (first.end - first.start) < 20
    assert first.end == second.start < fast.end + 0.5


def test_people_who_speak_at_once_keep_their_times_and_names():
    transcript = transcript_of(spoken(MONOLOGUE.split(), speaker=0), spoken(["I", "know."], 6, speaker=1))
    cues = make_cues(replace(transcript, duration=30), CueLimits(), name_speakers=True)
    [index] = [index for index, cue in enumerate(cues) if cue.speaker == 1]
    assert (cues[index].start, cues[index].lines) == (6, ("[Speaker 2] I know.",))
    assert cues[index + 1].lines[0].startswith("[Speaker 1]")
    assert [cue.start for cue in cues] == sorted(cue.start for cue in cues)
    assert min(cue.end - cue.start for cue in cues) > 0.7


def test_cues_come_while_someone_goes_on_speaking():
    maker = CueMaker(CueLimits())
    cues = [cue for n in range(30) for cue in maker.add(spoken(["on"] * 10, 4 * n))]
    assert cues[-1].end > 90


phrases = st.lists(st.text("ab.,好", min_size=1, max_size=30), min_size=1, max_size=15)
turns = st.lists(
    st.tuples(phrases, st.floats(0, 3), st.floats(0.05, 9), st.sampled_from([0, 1])), min_size=1, max_size=4
)


@given(turns, st.builds(CueLimits, st.integers(16, 50), st.integers(1, 3), st.floats(1, 8)), st.booleans())
def test_every_cue_keeps_the_limits_and_no_text_is_lost(turns, limits, named):
    segments = []
    for words, pause, pace, speaker in turns:
        segments.append(spoken(words, pause + (segments[-1].end if segments else 0), pace, speaker))
    transcript = transcript_of(*segments)
    cues = make_cues(transcript, limits, name_speakers=named)
    shown = "".join(line for cue in cues for line in cue.lines).replace(" ", "")
    assert shown.replace("[Speaker1]", "").replace("[Speaker2]", "") == transcript.text.replace(" ", "")
    for cue in cues:
        assert 0 < cue.end - cue.start <= limits.seconds + 1e-9
        assert len(cue.lines) <= limits.lines
        assert all(0 < columns(line) <= limits.width for line in cue.lines)
    assert all(earlier.end <= later.start for earlier, later in pairwise(cues))


AWKWARD = ["a --> b", "<i>x</i> < b > & c", "&amp; {\\an8} \\N", "00:00:01,000 --> 00:00:02,000", "12", "你好"]
AWKWARD_TRANSCRIPT = transcript_of(*(spoken(text.split(), 3595.0 + 5 * n) for n, text in enumerate(AWKWARD)))


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_ffmpeg_reads_back_the_times_and_the_text_as_text(tmp_path, format):
    path = tmp_path / f"a.{format}"
    path.write_text(render(AWKWARD_TRANSCRIPT, format), encoding="utf-8")
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        starts = [float(packet.pts * packet.time_base) for packet in packets]
        events = [subtitle.ass.decode().split(",", 8)[8] for packet in packets for subtitle in packet.decode()]
    assert starts == [segment.start for segment in AWKWARD_TRANSCRIPT.segments]
    # FFmpeg decodes to ASS, and adds escapes of its own to WebVTT's braces.
    assert [event.replace("\u2060", "").replace("\\{{}", "{") for event in events] == AWKWARD


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_the_ffmpeg_program_converts_a_monologue_unchanged(tmp_path, format):
    transcript = transcript_of(spoken(MONOLOGUE.split()))
    (tmp_path / f"a.{format}").write_text(render(transcript, format))
    subprocess.run(["ffmpeg", "-v", "error", "-i", f"a.{format}", "b.srt"], cwd=tmp_path, check=True)
    assert (tmp_path / "b.srt").read_text() == render(transcript, "srt")


@pytest.mark.parametrize("format", FORMATS)
def test_control_characters_are_never_written_raw(format):
    text = "a\x1b[2J\x9b\x07\u202e"
    written = render(transcript_of(spoken([text])), format)
    assert written.replace("\n", "").isprintable()
    assert format != "json" or json.loads(written)["text"] == text


def test_silence_gives_valid_files():
    silence = Transcript("", (), None, 2.0)
    assert [render(silence, format) for format in ("txt", "srt", "vtt")] == ["", "", "WEBVTT\n\n"]
    assert json.loads(render(silence, "json"))["segments"] == []


def test_senseless_limits_are_refused():
    with pytest.raises(ArgumentError, match="16 columns"):
        CueLimits(width=0)
