"""Ultralytics YOLO models, from checkpoints and from ONNX exports."""
