from stapes.protocols import Floats

class TurnFinder:
    def __init__(
        self,
        n_speakers: int,
        onset: float,
        offset: float,
        pad_onset: int,
        pad_offset: int,
        shortest_turn: int,
        shortest_gap: int,
    ) -> None: ...
    def feed(self, probabilities: Floats) -> list[tuple[int, int, int]]: ...
    def finish(self) -> list[tuple[int, int, int]]: ...
    def unfinished(self) -> list[tuple[int, int, int]]: ...
