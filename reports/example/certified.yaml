# The certificates hold only with:
#   hf:facebook/detr-resnet-50, openvino on AMD EPYC
#   precision fp32
format: 2
detector: {}
defense:
  views: crop
  lines: 18
  fine_cuts: never
  depth: 0.6
  base_threshold: 0.9
  inner_threshold: 0.99
  edge_threshold: 0.99
  rival_penalty: 0.0
  rescorer_weight: 0.5
  prune_threshold: 0.85
  output_stage: grow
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
scope: []
certified_with:
  weights: 161171cc5b0ca11a3ac9f9f375ec01cefd9edaed00b2c2255b408b1579b2709e
  fully_hashed: true
  class_names: 73813a07ec45d183d0e9e3875ddb201b655c69b41617e43eda3d8afaf5787b56
  preprocessing: DetrImageProcessor, settings 73ecf25ff89ad3dd
  precision: fp32
  guard: null
  rescorer: null
  config: 7c34fa2073d9d1ce7f64b0152ab1f5cc8030694f1b462632c4b9f25f93025e0a
  runtime: openvino
  device: AMD EPYC
