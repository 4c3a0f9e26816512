"""onnxruntime sessions, and reading weights out of a graph."""
