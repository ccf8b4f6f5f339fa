# Not in the paper: batches that keep a GPU busy, for a corpus of some 12 million triples or more.
# docs/speed.md has the reasons.
order: permuted
pool: 64
lr: 0.3
bias_lr: 1
kg:
  batch_size: 4096
syntax:
  batch_size: 16384
