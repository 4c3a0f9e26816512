"""From audio to segments, for any model."""
