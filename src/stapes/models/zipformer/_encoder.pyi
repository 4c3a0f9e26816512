from stapes.models.zipformer.encoders import EnterStage
from stapes.protocols import Floats, Tree

class State:
    def __init__(self, encoder: Encoder) -> None: ...

class Encoder:
    most_chunks: int
    def __init__(self, weights: Tree) -> None: ...
    def encode(self, mels: Floats, state: State, enter_stage: EnterStage | None = None) -> Floats: ...
