"""Dense ReLU models, read from ONNX files and state dicts."""
