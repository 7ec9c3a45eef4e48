# DetectorGuard as published (Xiang and Mittal, 2021): the guard alone, with no masking.
format: 2
defense:
  views: none
threat:
  patch: 32px
guard_training:      # read by `certify guard train` alone
  network: bagnet33
  epochs: 20         # 0 keeps the --weights as they are
  window: 8
  radius: 3
  min_points: 24
  # threshold: 0.125 # the published 32, of 256. Left out, it is set on held-out images
