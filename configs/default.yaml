# The default settings. Your own config needs only the keys that it changes.
# The keys that are commented out depend on the detector. The values shown there are YOLO's.
format: 2
defense:
  views: crop              # crop: show only the visible part. mask: black out the rest
  # lines: 20              # cut lines per axis
  # fine_cuts: wide        # add a line between each two on wide frames; or always, or never
  # depth: 0.4             # how far a view reaches from its cut, as a share of the long side
  base_threshold: 0.25     # the confidence threshold that you deploy
  # inner_threshold: 0.53  # admits a view's box that is clear of the cut
  # edge_threshold: 0.63   # admits a view's box that touches the cut
  # rival_penalty: 0.3     # lowers a score where the view has a box of another class on that spot
  rescorer_weight: 0.5     # how much a rescorer counts, if you use one
  prune_threshold: 0.85    # one output box covers at least this share of each admitted box
  output_stage: grow       # or cluster, as published
  match_class: true
threat:
  patch: 1%                # or pixels: 32px, 20x80px
  min_coverage: 0.0        # an output box must cover more than this share of the object
