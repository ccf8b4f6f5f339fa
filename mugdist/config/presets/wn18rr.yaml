# Not in the paper: graph completion on WN18RR, or another sparse graph. Its rates are the winners
# of tune/wn18rr.yaml.
architecture: RotE
method: kge
dim: 256
order: shuffled
distribution: degree
batch_size: 1024
pool: 64
pool_heads: 8
negatives: 10
epochs: 200
lr: 0.3
lr_schedule: linear
bias_lr: 0.1
relation_lr: 0.1
relation_schedule: linear
