from stapes.nn._scratch import Plan
from stapes.protocols import Tree

class FeedForward:
    def __init__(self, weights: Tree, plan: Plan, rows: int, width: int, activation: int) -> None: ...

class LayerNorm:
    def __init__(self, weights: Tree, width: int) -> None: ...

class Depthwise:
    def __init__(self, weights: Tree, width: int) -> None: ...
