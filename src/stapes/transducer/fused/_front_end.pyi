from stapes.prepared.arrays import Tree
from stapes.transducer.fused._memory import Plan

class FrontEnd:
    def __init__(self, weights: Tree, plan: Plan, n_mels: int) -> None: ...
