"""What the stream needs of Sortformer's network, whichever engine runs it. It keeps no state of its own."""

from typing import Protocol

from stapes.features.settings import MelSettings
from stapes.protocols import Floats


class Network(Protocol):
    features: MelSettings
    width: int
    """Of an embedding."""
    n_speakers: int

    def step(self, mels: Floats, cache: Floats, fifo: Floats) -> tuple[Floats, Floats]:
        """Return the probabilities of the cache, the FIFO and the chunk together, and the chunk's embeddings."""
