# Not in the paper: batches for a GPU, for a corpus of some 3 million triples or more, or for
# knowledge graphs alone. docs/speed.md has the reasons.
order: permuted
batch_size: 4096
pool: 64
lr: 0.3
bias_lr: 0.6
