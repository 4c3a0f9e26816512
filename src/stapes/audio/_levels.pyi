from typing import Final

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats

N_BANDS: Final[int]

class LevelMeter:
    def feed(self, log_powers: Floats) -> tuple[Floats, NDArray[np.bool_]]: ...
