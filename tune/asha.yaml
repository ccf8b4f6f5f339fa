# Graph completion from both graphs, with ASHA: most trials end after a sixteenth or a quarter of
# their steps. With scheduler=none this is the whole grid.
architecture: RotE
method: altern
composition: add
objective: mrr

scheduler: asha
milestones: 16
reduction_factor: 4
space:
  negatives: [3, 10, 35]
  lr: [0.025, 0.05, 0.1, 0.2]
  bias_lr: [0.01, 0.1]

dim: 64
kg:
  epochs: 27
syntax:
  epochs: 1

# The search's rates suit these, which a large dataset's defaults would change.
batch_size: 1024
pool: 64
order: shuffled
