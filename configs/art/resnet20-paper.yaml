# The recipe of Rao, Stutz and Schiele (2020). It needs a GPU.
format: 1
epochs: 200
batch: 100
optimiser: sgd
learning_rate: 0.075
decay: 0.95
weight_decay: 0.001
patch_training: full-moves
attack_steps: 25
attack_step_size: 0.1
attack_after: 0
attack_carried: 0
