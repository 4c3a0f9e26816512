from stapes.nn._scratch import Plan
from stapes.protocols import Tree

class Stage:
    def __init__(self, weights: Tree, plan: Plan, previous: Stage | None, in_bins: int) -> None: ...

class Subsampling:
    def __init__(self, weights: Tree, plan: Plan, n_mels: int, longest: int) -> None: ...
