"""A damaged or odd model, or a damaged prepared form of one, ends in a result or in one of stapes's errors."""

import json

import pytest

from stapes import StapesError
from stapes.sources.manifest import checksum, text_checksum

from fuzzing import damage_bytes, damage_file, damage_tree, seeds


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of overflows, while checking weights that are huge.
@seeds(2)
def test_a_damaged_model_runs_or_is_refused(model, random):
    files = sorted(file for file in model.folder.rglob("*") if file.is_file())
    (file,) = random.choices(files, [5 if file.suffix in (".onnx", ".safetensors") else 1 for file in files])
    damage_file(random, file)
    settings = random.choice([{}, {"precision": "float32"}, {"precision": "int8"}, {"accelerate": False}])
    heard = heard_or_refused(model, **settings)
    if heard is not None and settings == {"precision": "float32"} and model.family != "whisper":
        # The check while preparing lets through only what the published graphs would say, right or wrong.
        assert heard_or_refused(model, accelerate=False, **settings) in (heard, None)


def heard_or_refused(model, **settings):
    """A refusal is one line that says where the trouble is."""
    try:
        return model.use(**settings)
    except StapesError as error:
        message = str(error)
    places = [str(model.folder.parent), *(file.name for file in model.folder.glob("*.*")), "the decoder's scores"]
    assert any(place in message for place in places), message
    assert "\n" not in message
    return None


@seeds(1)
def test_a_damaged_cache_is_rebuilt_or_refused(model, empty_cache, random):
    if model.family == "cohere":
        pytest.skip("Cohere's ONNX files are not prepared")
    expected = model.use()
    entry = random.choice(sorted((empty_cache / "prepared").iterdir()))
    intact = {file: file.read_bytes() for file in sorted(entry.iterdir())}

    def write(files):
        for file in list(entry.iterdir()):
            file.unlink()  # An earlier load may still have it mapped.
        for file, content in files.items():
            file.write_bytes(content)

    for _ in range(2):
        write(intact)
        damage_behind_right_checksums(random, entry)
        heard_or_refused(model)
    file = random.choice(list(intact))
    write(intact | {file: damage_bytes(random, intact[file])})
    assert model.use() == expected


def damage_behind_right_checksums(random, entry):
    """As another build of the same version could leave an entry."""
    manifest = json.loads(json.loads((entry / "manifest.json").read_bytes())["body"])
    if manifest["files"] and random.random() < 0.8:
        name = random.choice(sorted(manifest["files"]))
        damage_file(random, entry / name)
        manifest["files"][name][1] = checksum(entry / name)
    else:
        print(damage_tree(random, manifest))
    body = json.dumps(manifest)
    (entry / "manifest.json").write_text(json.dumps({"checksum": text_checksum(body), "body": body}))
