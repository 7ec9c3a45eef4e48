# For road scenes and a model with COCO's class names. It gives up more precision than the defaults.
# Your program must treat the three vehicle classes alike, since a certificate promises only the group.
format: 2
defense:
  inner_threshold: 0.3
  edge_threshold: 0.4
  class_groups:
    vehicle: [car, truck, bus]
