# Not in the paper: one model for entailment and similarity. Prepare its dataset with --wordnet or
# --closure, and --link-lemmas. docs/entailment.md has the reasons.
architecture: RotE
method: altern
dim: 256
every: 1
order: shuffled
batch_size: 2048
pool: 64
distribution: degree
lr_schedule: linear
biases: per_graph
rotations: identity
bias_lr: 0.15
relation_schedule: linear
kg:
  epochs: 20
  negatives: 20
  lr: 0.15
  subsample: 0.0005
syntax:
  epochs: 6
  negatives: 20
  lr: 0.05
  subsample: 0.00001
