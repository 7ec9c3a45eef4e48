# KITTI's classes for a COCO model. Car, Truck, Pedestrian and Person_sitting match by name.
format: 2
class_map:
  Van: car
  Tram: train
  Cyclist: person   # KITTI's box holds the bicycle too
  Misc: null        # ignored: neither a miss nor a false box
