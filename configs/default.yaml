# The defaults. A config needs only the keys that it changes.
format: 2
defense:
  views: crop            # crop: show only the visible part. mask: black out the rest
  lines: 20              # cut lines an axis
  depth: null            # how far a view reaches from its cut; null: 0.4 for YOLO, else 1
  base_threshold: 0.25   # your own deployed confidence; every threshold is "score above"
  inner_threshold: 0.6   # admits a view's box that is clear of the cut
  edge_threshold: 0.65   # admits a view's box that touches the cut
  prune_threshold: 0.6   # a base box that covers this much of an admitted box replaces it
  match_class: true
threat:
  patch: 1%              # or pixels: 32px, 20x80px
  min_coverage: 0.0      # an output box must cover more than this share of the object
