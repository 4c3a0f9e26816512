from stapes.protocols import Tree
from stapes.search.transducer._head import Head

class LstmHead(Head):
    def __init__(self, weights: Tree) -> None: ...
