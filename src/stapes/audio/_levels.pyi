from stapes.protocols import Samples

class LevelMeter:
    def feed(self, samples: Samples) -> list[tuple[float, bool]]: ...
