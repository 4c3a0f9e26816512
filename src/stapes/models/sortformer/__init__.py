"""Who spoke when, by NVIDIA's streaming Sortformer."""
