# ObjectSeeker as published (Xiang and others, 2023).
format: 1
defense:
  views: mask
  lines: 30
  inner_threshold: 0.7
  edge_threshold: 0.7
