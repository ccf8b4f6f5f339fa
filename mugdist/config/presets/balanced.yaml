# Not in the paper: one model for both graph completion and similarity. Prepare its dataset with
# --link-lemmas. docs/recipes.md has the reasons.
architecture: RotE
method: altern
dim: 256
every: 1
order: shuffled
batch_size: 2048
pool: 64
distribution: degree
bias_lr: 0.15
relation_schedule: linear
kg:
  epochs: 280
  negatives: 35
  lr: 0.4
syntax:
  epochs: 22
  negatives: 20
  lr: 0.3
  lr_schedule: linear
  subsample: 0.00001
