# Not in the paper: graph completion on CoDEx-S, or another small and dense graph. Its rates are the
# winners of tune/codex.yaml.
architecture: ComplEx
method: kge
dim: 1024
order: shuffled
loss: softmax
distribution: degree
pool: 256
chunk: 128
batch_size: 512
epochs: 20
n3: 0.01
lr: 0.15
lr_schedule: linear
bias_lr: 0
relation_lr: 0.03
relation_every: 2
relation_schedule: linear
