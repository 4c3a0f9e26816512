"""NVIDIA's Canary, as the onnx-asr project exports it or as a transformers checkpoint."""
