"""Reading and rewriting ONNX graphs. Imported only while a model is being prepared."""
