"""Writing a character for a game: as ONNX, C, a web page or baked clips."""
