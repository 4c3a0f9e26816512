"""onnxruntime sessions and the buffers bound to them."""
