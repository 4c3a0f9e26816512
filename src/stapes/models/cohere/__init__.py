"""Cohere Transcribe, as a transformers checkpoint or as onnx-community exports it."""
