# The defaults of `certify art train resnet20`, chosen for two CPU cores.
# Your own recipe needs only the keys that it changes.
format: 1
side: 32                # the input size; images are stretched to a square
epochs: 16
batch: 64
optimiser: sgd          # with momentum 0.9; or adamw
learning_rate: 0.1
decay: null             # null: one cycle up and down. 0.95: multiply the learning rate by this after each epoch
weight_decay: 0.001
shift: 0.06             # the largest random shift, as a fraction of the side
flip: false             # random mirroring; off because it can turn one traffic sign into another
contrast: 0.3           # the largest random change of contrast, as a fraction
patch_training: null    # occlusion, fixed, random, random-moves or full-moves, on half of each batch
attack_steps: 3
attack_step_size: 0.2   # as a fraction of the range from black to white
attack_after: 0.2       # the fraction of the training that is done before the first patch
attack_carried: 0.75    # the fraction of attacks that start from an earlier patch instead of noise
