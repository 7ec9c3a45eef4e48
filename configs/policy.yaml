# An example policy for `certify gate`. Copy it and set your own floors.
format: 1
min_certified: {far: 0.2, close: 0.1, over: 0.05}
min_precision: 0.6
min_objects: 100
bound: estimate      # or lower: hold the 95% interval's lower end to the floors
threat:              # the run must cover at least this
  patch: 1%
  min_coverage: 0.0
  match_class: true
# min_certified_by_class:
#   person: {far: 0.4}
# max_drop: {far: 0.02}   # from --baseline
# allow_limit: true       # accept a run made with --limit
