import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats

def first_frames(costs: Floats) -> NDArray[np.int64]: ...
