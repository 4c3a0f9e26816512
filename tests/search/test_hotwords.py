import numpy as np
import pytest

from stapes import StapesError
from stapes.search.hotwords import Speller
from stapes.search.transducer._head import CallbackHead
from stapes.search.transducer.planning import SearchPlan
from stapes.text.vocabulary import Vocabulary

PIECES = ["<blk>", "<sos/eos>", "<unk>", "▁NEW", "▁YORK", "▁CITY", "▁YO", "RK", "▁A", "▁B", "▁C", "▁中", "▁文", "文"]
PIECES += ["<0xE7>", "<0x88>", "<0xBF>", "▁VIỆT"]
SPELLER = Speller(Vocabulary(PIECES))


def bonus(hotwords, spoken):
    """What a sequence of pieces has earned once any provisional part is given back."""
    provisional, edges = SPELLER.automaton(hotwords)
    state, total = 0, 0.0
    for token in map(PIECES.index, spoken.split()):
        target, gain = edges[state].get(token) or edges[0].get(token, (0, 0))
        state, total = target, total - provisional[state] + gain
    return total - provisional[state]


def heard(frames, hotwords, beam_size=2, **rules):
    """Search frames that each give some pieces a logit; the rest, blank included, are most unlikely."""
    logits = np.full((len(frames), len(PIECES)), -30, np.float32)
    for row, frame in zip(logits, frames, strict=True):
        row[[PIECES.index(piece) for piece in frame]] = list(frame.values())
    head = CallbackHead(
        lambda _, memories: (memories, memories),
        lambda encoded, _: encoded,
        width=len(PIECES),
        n_tokens=len(PIECES),
        prediction_width=0,
        memory_width=0,
        context_size=2,
    )
    rules["hotwords"] = SPELLER.graph(hotwords, greedy=beam_size == 1) if hotwords else None
    search = SearchPlan(head, beam_size, rules).new_search()
    search.advance(logits)
    return " ".join(PIECES[token] for token, *_ in search.best())


@pytest.mark.parametrize(
    ("hotwords", "spoken", "expected"),
    [
        ({"new york": 1}, "▁A ▁NEW ▁YORK ▁B", 2),
        ({"New  York ": 1}, "▁NEW ▁YO RK", 2),
        ({"new york": 1}, "▁NEW ▁CITY", 0),
        ({"new york": 1}, "▁NEW", 0),
        ({"new york": 1}, "▁NEW ▁NEW ▁YORK ▁NEW ▁YORK", 4),
        ({"new york": 1, "new york city": 1}, "▁NEW ▁YORK ▁CITY", 3),
        ({"new york": 1, "new york city a": 1}, "▁NEW ▁YORK ▁CITY ▁B", 2),
        ({"a b c": 1, "b": 2}, "▁A ▁B ▁NEW", 2),
        ({"a a b": 1}, "▁A ▁A ▁A ▁B", 3),
        ({"中文": 1}, "▁中 ▁文", 2),
        ({"中 文": 1}, "▁中 文", 2),
        ({"爿": 1}, "<0xE7> <0x88> <0xBF>", 3),
        ({"Vie\u0323\u0302t": 1}, "▁VIỆT", 1),
    ],
)
def test_only_complete_phrases_keep_their_bonus(hotwords, spoken, expected):
    assert bonus(hotwords, spoken) == pytest.approx(expected)


def test_a_hotword_rescues_a_token_that_the_beam_would_have_pruned():
    frames = [{"▁A": 0, "▁B": -0.1, "▁C": -0.2, "▁CITY": -1}]
    assert (heard(frames, {}), heard(frames, {"city": 2})) == ("▁A", "▁CITY")


def test_an_unfinished_hotword_does_not_win_at_the_end():
    frames = [{"▁A": 0, "▁NEW": -0.5}]
    assert heard(frames, {"new york": 2}) == "▁A"
    assert heard([*frames, {"▁B": 0, "▁YORK": -0.5}], {"new york": 2}) == "▁NEW ▁YORK"


def test_a_hotword_holds_across_blanks():
    frames = [{"▁A": 0, "▁NEW": -0.5}, {"<blk>": 0}, {"<blk>": 0}, {"▁B": 0, "▁YORK": -0.5}]
    assert heard(frames, {"new york": 1}) == "▁NEW ▁YORK"


def test_greedy_search_lets_a_hotword_choose_among_tokens_and_follows_it_across_blanks():
    frames = [{"▁A": 0, "▁NEW": -0.3}, {"<blk>": 0}, {"▁B": 0, "▁YORK": -4}]
    assert (heard(frames, {}, 1), heard(frames, {"new york": 2}, 1)) == ("▁A ▁B", "▁NEW ▁YORK")


def test_greedy_search_begins_a_phrase_only_where_it_sounds_likely():
    assert heard([{"▁A": 0, "▁NEW": -1}, {"▁B": 0, "▁YORK": -1}], {"new york": 2}, 1) == "▁A ▁B"


def test_greedy_search_puts_no_hotword_into_silence():
    assert heard([{"<blk>": 0, "▁CITY": -0.1}] * 3, {"city": 50}, 1) == ""


@pytest.mark.parametrize("beam_size", [1, 2])
def test_a_suppressed_token_gives_way_to_the_next_best_and_not_to_the_blank(beam_size):
    frames = [{"▁中": 0, "<blk>": -3, "▁A": -6}, {"<blk>": 0, "▁中": -4, "▁B": -5}]
    assert heard(frames, {}, beam_size, suppressed=[PIECES.index("▁中")]) == "▁A"


def test_a_phrase_that_the_vocabulary_cannot_spell_is_named():
    with pytest.raises(StapesError, match="'route 66'"):
        SPELLER.graph({"route 66": None})
