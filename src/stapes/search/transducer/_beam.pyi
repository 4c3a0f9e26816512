from typing import ClassVar

from typing_extensions import Unpack

from stapes.search.transducer._head import Head
from stapes.search.transducer._search import Search, _Rules

class BeamSearch(Search):
    widest: ClassVar[int]
    def __init__(self, head: Head, width: int, **rules: Unpack[_Rules]) -> None: ...
