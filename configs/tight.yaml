# Certifies that some output box has an IoU above 0.5 with the object.
format: 1
defense:
  tight_iou: 0.85
threat:
  min_iou: 0.5
