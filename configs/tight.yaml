# Certifies that some output box has an IoU above 0.5 with the object.
format: 2
defense:
  depth: 1               # a tight witness must see the whole object
  tight_iou: 0.85
threat:
  min_iou: 0.5
