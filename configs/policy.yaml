# An example policy for `certify gate`. Copy it and set your own floors.
format: 1
min_certified: {far: 20%, close: 10%, over: 5%}
min_precision: 60%
min_objects: 100
bound: estimate      # or lower: compare the lower end of each 95% interval with its floor
threat:              # the weakest threat that the run may be certified against
  patch: 1%
  min_coverage: 0.0
  match_class: true
# min_certified_by_class:
#   person: {far: 40%}
# max_drop: {far: 2%}     # needs --baseline
# allow_limit: true       # accept a run made with --limit
