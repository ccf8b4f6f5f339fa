# Trials of several ranks, each holding its share of the table's rows. Set `ranks` to the GPUs
# that one table needs; on CPU, each rank takes a core.
ranks: 2

architecture: AttE
method: altern

strategy: random
trials: 4
space:
  negatives: {low: 10, high: 40, step: 5}
  lr: {low: 0.05, high: 0.4, log: true}

dim: 128
batch_size: 2048

# The search's rates suit these, which a large dataset's defaults would change.
pool: 64
order: shuffled
bias_lr: 0.3
