import numpy as np
import pytest

from stapes.models.transformer._encoder import Encoder
from stapes.models.transformer.prepare import write_encoder
from stapes.models.transformer.weights import Design
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

from reference.transformer import RandomWeights, encode

pytestmark = pytest.mark.usefixtures("each_instruction_set")
LONGEST = 139


def prepared(folder, layers, design, probe, int8):
    store = Store(folder)
    return Encoder(store.read(write_encoder(store, layers, design, probe, int8=int8, longest=LONGEST)[0]))


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-5), (True, 0.04)], ids=["float32", "int8"])
@pytest.mark.parametrize(
    ("width", "design"),
    [(64, Design(1, "gelu")), (72, Design(3, "relu", norm_first=False)), (10, Design(2, "relu"))],
    ids=["whisper", "sortformer", "odd"],
)
def test_equals_the_plain_encoder_on_any_number_of_threads(tmp_path, width, design, int8, tolerance):
    random = RandomWeights(width)
    layers = [random.layer(), random.layer()]
    encoder = prepared(tmp_path, layers, design, random.normal(20, width), int8)
    for length in (1, 2, 17, LONGEST):
        frames, bias = random.normal(length, width), random.normal(length)
        found = encoder.transform(frames, bias)
        assert relative_error(found, encode(frames, layers, design, bias)) < tolerance
        np.testing.assert_array_equal(encoder.transform(frames, bias, threads=2), found)


def test_one_huge_channel_does_not_drown_the_others_in_int8(tmp_path):
    """Trained transformers have such channels."""
    random, design = RandomWeights(128), Design(2, "relu")
    layer = random.layer()
    layer["feed_forward"]["in"]["bias"][5] = 60
    layer["feed_forward"]["out"]["weights"][5] = 0
    frames = random.normal(40, 128)
    found = prepared(tmp_path, [layer], design, frames, int8=True).transform(frames)
    assert relative_error(found, encode(frames, [layer], design)) < 0.03


@pytest.mark.parametrize("shape", [(0, 64), (LONGEST + 1, 64), (5, 63)])
def test_an_input_that_does_not_fit_raises(tmp_path, shape):
    random = RandomWeights(64)
    encoder = prepared(tmp_path, [random.layer()], Design(2, "gelu"), random.normal(3, 64), int8=False)
    with pytest.raises(ValueError, match="encoder's input"):
        encoder.transform(np.zeros(shape, np.float32))
