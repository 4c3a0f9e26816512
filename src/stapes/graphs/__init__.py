"""Reading and rewriting ONNX graphs. Imported only to prepare a model, or to follow links to its weights."""
