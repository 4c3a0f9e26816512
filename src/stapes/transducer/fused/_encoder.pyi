from stapes.interfaces import Floats
from stapes.prepared.arrays import Tree
from stapes.transducer.encoders import EnterStage
from stapes.transducer.fused._memory import Plan, Workspace

class State:
    def __init__(self, encoder: Encoder) -> None: ...

class Encoder:
    plan: Plan
    most_chunks: int
    def __init__(self, weights: Tree) -> None: ...
    def encode(
        self, mels: Floats, state: State, workspace: Workspace, enter_stage: EnterStage | None = None
    ) -> Floats: ...
