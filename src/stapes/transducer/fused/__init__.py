"""The Zipformer2 encoder as one compiled loop, without onnxruntime."""
