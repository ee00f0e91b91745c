"""What running a folder of programs takes in either format, ONNX or MindIR. It needs NumPy alone."""
