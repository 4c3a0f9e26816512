from stapes.attention.options import AttentionOptions
from stapes.attention.search import Rules

class Scorer:
    def __init__(self, n_vocabulary: int, rules: Rules, options: AttentionOptions, filter_address: int) -> None: ...
