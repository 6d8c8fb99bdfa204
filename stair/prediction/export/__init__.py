"""Models as ONNX files, which run where Chainer does not."""
