# Not in the paper: graph completion on WN18RR at dimension 32. Its architecture and rate are the
# winners of tune/wn18rr-small.yaml.
architecture: RotH
method: kge
dim: 32
order: shuffled
distribution: degree
batch_size: 1024
pool: 128
chunk: 64
pool_heads: 16
negatives: 10
epochs: 200
lr: 0.6
lr_schedule: linear
bias_lr: 0.15
relation_lr: 0.1
relation_schedule: linear
