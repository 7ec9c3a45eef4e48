# The defaults of `certify art train resnet20`, for two CPU cores. A recipe needs only the keys that it changes.
format: 1
side: 32                # images are stretched to this square
epochs: 16
batch: 64
optimiser: sgd          # with momentum 0.9; or adamw
learning_rate: 0.1
decay: null             # null: one cycle up and down. 0.95: times this after each epoch
weight_decay: 0.001
shift: 0.06             # random shifts, as a share of the side
flip: false             # mirroring turns one traffic sign into another
contrast: 0.3           # random contrast, up or down by this share
patch_training: null    # occlusion, fixed, random, random-moves or full-moves, on half of each batch
attack_steps: 3
attack_step_size: 0.2   # of the range from black to white
attack_after: 0.2       # the share of the training that comes before the first patch
attack_carried: 0.75    # the share of attacks that go on from an earlier patch, not from noise
