"""The int8 Zipformer2 encoder as one compiled loop, without onnxruntime."""
