# The paper's 27 configurations and its syg baselines at full size, for GPUs: 12 searches of 42
# trials. It trains with row-wise Adagrad; table3.yaml has the paper's own optimiser. Random heads
# come nearest to the paper's figures, so it also searches `corrupt`.
architecture: [RotE, RefE, AttE]
method: [kge, syg, static, altern]
composition: [add, Rh, Rt, BiD]

strategy: grid
space:
  negatives: [10, 15, 20, 25, 30, 35, 40]
  lr: [0.05, 0.1, 0.2]
  corrupt: [tail, both]

dim: 300
sampler: independent
distribution: uniform
batch_size: 1024
every: 5
kg:
  epochs: 50
syntax:
  epochs: 2

# The search's rates suit these, which a large dataset's defaults would change.
order: shuffled
bias_lr: 0.3
