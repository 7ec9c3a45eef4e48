# The certificates hold only with:
#   hf:facebook/detr-resnet-50, torch on CPU (AVX512)
#   precision fp32
format: 1
defense:
  views: crop
  lines: 10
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
  patch: 1%
  patches: 1
  min_coverage: 0.0
  min_iou: 0.0
class_map: {}
