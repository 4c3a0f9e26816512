"""From a name to weights: the catalogue, the hub, folders, checkpoints and the prepared cache."""
