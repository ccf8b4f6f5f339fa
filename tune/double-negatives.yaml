# The closest recipe to the authors' own training, for GPUs: the paper's 27 configurations
# under KGEmb's dense Adam, with a random head in every negative, and with the dimension, epochs,
# batch size and rate of their earlier baseline. 9 searches of 7 trials.
preset: paper
architecture: [RotE, RefE, AttE]
method: [kge, static, altern]
composition: [add, Rh, Rt, BiD]

space:
  negatives: [10, 15, 20, 25, 30, 35, 40]

corrupt: both
dim: 300
epochs: 5
batch_size: 512
lr: 0.001
