"""The FastConformer encoder, which NVIDIA's and Cohere's families share."""
