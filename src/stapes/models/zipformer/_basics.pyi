from stapes.models.zipformer._memory import Plan
from stapes.protocols import Floats, Tree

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
