# Not in the paper: word vectors for similarity and relatedness, from a corpus alone and quickly.
# Prepare its dataset with --window 5 --parser none. docs/recipes.md has the reasons.
architecture: TransE
method: syg
order: permuted
batch_size: 4096
pool: 32
negatives: 50
distribution: degree
subsample: 0.00001
epochs: 5
lr: 0.3
lr_schedule: linear
bias_lr: 0.7
relation_schedule: linear
