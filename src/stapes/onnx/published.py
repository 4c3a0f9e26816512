"""Opening a graph as it was published."""

from pathlib import Path

from stapes.onnx.files import with_weights
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings


def open_published(file: Path, settings: LoadSettings, *, plan_memory: bool = False) -> Session:
    """Open it even if its weight files are links, as in the hub's cache. onnxruntime follows none out of a folder."""
    _, *weights = with_weights(file.name, (beside.name for beside in file.parent.glob("*")))
    if not any(file.with_name(name).is_symlink() for name in weights):
        return Session(file, settings, plan_memory=plan_memory)
    from stapes.onnx.reading import read_graph, serialize, weights_folder

    model = read_graph(file)
    return Session(
        serialize(model), settings, name=str(file), plan_memory=plan_memory, weights_folder=weights_folder(model)
    )
