# Not in the paper: graph completion on FB15k-237, or another graph with many relations. Its rates
# are the winners of tune/fb15k237.yaml.
architecture: ComplEx
method: kge
dim: 1024
order: shuffled
loss: softmax
distribution: degree
pool: 2048
chunk: 256
batch_size: 1024
epochs: 6
n3: 0.05
lr: 0.3
lr_schedule: linear
bias_lr: 0
relation_lr: 0.03
relation_every: 2
relation_schedule: linear
