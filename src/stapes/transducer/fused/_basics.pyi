from stapes.interfaces import Floats
from stapes.prepared.arrays import Tree
from stapes.transducer.fused._memory import Plan

class FeedForward:
    def __init__(self, weights: Tree, plan: Plan, rows: int, width: int) -> None: ...

class BiasNorm:
    def __init__(self, weights: Tree, width: int) -> None: ...

class Bypass:
    def __init__(self, scale: Floats, width: int) -> None: ...

class Downsample:
    def __init__(self, weights: Floats) -> None: ...

class Depthwise:
    def __init__(self, weights: Tree, width: int) -> None: ...
