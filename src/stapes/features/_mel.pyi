from stapes.protocols import Floats

class MelKernel:
    def __init__(
        self,
        window: Floats,
        filters: Floats,
        *,
        hop: int,
        fft_size: int,
        remove_mean: bool,
        preemphasis: float,
        floor: float,
        offset: float,
    ) -> None: ...
    def compute(self, samples: Floats, n_frames: int) -> Floats: ...
