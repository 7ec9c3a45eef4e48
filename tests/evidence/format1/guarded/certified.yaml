# The certificates hold only with:
#   /project/blocks.py:Blocks, python (Blocks) on the detector's own
#   precision the detector's own
#   guard /project/guard.safetensors
format: 1
defense:
  views: crop
  lines: 8
  depth: 1.0
  base_threshold: 0.25
  inner_threshold: 0.32
  edge_threshold: 0.32
  rival_penalty: 0.0
  prune_threshold: 0.6
  match_class: true
  class_groups: {}
  tight_iou: null
  tight_edge_threshold: 1.0
threat:
  patch: 1%
  patches: 1
  min_coverage: 0.0
  min_iou: 0.0
class_map: {}
tuned_on: 02515c13491a 33869f59f910 81a30e22ff32
