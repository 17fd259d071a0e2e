"""A fitted model as an ONNX graph. Only this folder needs the package onnx."""
