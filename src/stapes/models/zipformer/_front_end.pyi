from stapes.models.zipformer._state import StateLayout
from stapes.nn._scratch import Plan
from stapes.protocols import Tree

class FrontEnd:
    def __init__(self, weights: Tree, plan: Plan, layout: StateLayout, n_mels: int) -> None: ...
