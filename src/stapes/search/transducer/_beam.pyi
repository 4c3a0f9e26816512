from typing import ClassVar

from stapes.search._hotwords import HotwordGraph
from stapes.search.transducer._head import Head
from stapes.search.transducer._search import Search

class BeamSearch(Search):
    widest: ClassVar[int]
    def __init__(
        self,
        head: Head,
        width: int,
        *,
        unknown: int | None = None,
        blank_penalty: float = 0.0,
        hotwords: HotwordGraph | None = None,
    ) -> None: ...
