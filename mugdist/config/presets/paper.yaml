# How the paper trained: KGEmb's dense Adam on the mean loss, with k uniform negatives for each
# example. docs/model.md has the values that the paper leaves open.
table: zero
lr: 0.001
sampler: independent
distribution: uniform
negatives: 35
dim: 300
order: shuffled
batch_size: 1024
pool: 64
every: 5
every_unit: steps
kg:
  epochs: 50
syntax:
  epochs: 2
