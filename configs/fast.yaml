# For YOLO: about half the work of the defaults. It certifies less, above all of small objects.
format: 2
defense:
  lines: 7
  fine_cuts: never
  depth: 0.35
  inner_threshold: 0.45
  edge_threshold: 0.55
