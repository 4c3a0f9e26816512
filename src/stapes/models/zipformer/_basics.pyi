from stapes.protocols import Floats, Tree

class BiasNorm:
    def __init__(self, weights: Tree, width: int) -> None: ...

class Bypass:
    def __init__(self, scale: Floats, width: int) -> None: ...

class Downsample:
    def __init__(self, weights: Floats) -> None: ...
