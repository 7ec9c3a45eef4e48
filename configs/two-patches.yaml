# Certifies against two patches at once, with about 530 views per image.
format: 2
defense:
  views: pairs
  lines: 10
  inner_threshold: 0.7
  edge_threshold: 0.8
threat:
  patches: 2
