from stapes.models.zipformer._memory import Plan
from stapes.protocols import Tree

class FrontEnd:
    def __init__(self, weights: Tree, plan: Plan, n_mels: int) -> None: ...
