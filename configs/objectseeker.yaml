# ObjectSeeker as published (Xiang and others, 2023).
format: 2
defense:
  views: mask
  lines: 30
  inner_threshold: 0.7
  edge_threshold: 0.7
  rival_penalty: 0
  prune_threshold: 0.6
  output_stage: cluster
