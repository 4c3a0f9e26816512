from stapes.search.seq2seq.options import AttentionOptions
from stapes.search.seq2seq.search import Rules

class Scorer:
    def __init__(self, n_vocabulary: int, rules: Rules, options: AttentionOptions, filter_address: int) -> None: ...
