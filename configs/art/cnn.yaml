# The defaults of `certify art train cnn`. resnet20.yaml explains the keys.
format: 1
side: 224
epochs: 3
batch: 32
optimiser: adamw
learning_rate: 0.002
decay: null
weight_decay: 0.05
shift: 0.06
flip: true
contrast: 0.1
patch_training: null
attack_steps: 3
attack_step_size: 0.2
attack_after: 0.2
attack_carried: 0.75
