# The certificates hold only with:
#   /project/blocks.py:Blocks, python (Blocks) on the detector's own
#   precision the detector's own
format: 1
defense:
  views: crop
  lines: 8
  depth: 1.0
  base_threshold: 0.25
  inner_threshold: 0.6
  edge_threshold: 0.65
  rival_penalty: 0.0
  prune_threshold: 0.6
  match_class: true
  class_groups: {}
  tight_iou: null
  tight_edge_threshold: 1.0
threat:
  patch: 12px
  patches: 1
  min_coverage: 0.0
  min_iou: 0.0
class_map: {}
