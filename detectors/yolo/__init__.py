"""Ultralytics models (YOLO and RT-DETR), from checkpoints, exports and loaded objects."""
