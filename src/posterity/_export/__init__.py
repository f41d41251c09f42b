"""A fitted table model as an ONNX graph, from raw columns to predictions."""
