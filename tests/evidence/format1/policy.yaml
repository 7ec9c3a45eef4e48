format: 1
min_certified: {far: 0.6, anywhere: 30%}
min_certified_by_class:
  red: {over: 1.0}
min_precision: 0.9
min_objects: 3
threat: {patch: 12px, match_class: true}
max_drop: {far: 0.02}
