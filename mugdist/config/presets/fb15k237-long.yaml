# Not in the paper: graph completion on FB15k-237, for up to an hour of one core. Predicting the
# relation costs MRR in a small, short training.
architecture: ComplEx
method: kge
dim: 1024
order: shuffled
loss: softmax
distribution: degree
pool: 1024
chunk: 1024
batch_size: 1024
epochs: 34
n3: 0.05
relation_prediction: 4
lr: 0.2
lr_schedule: linear
bias_lr: 0
relation_lr: 0.02
relation_every: 2
relation_schedule: linear
