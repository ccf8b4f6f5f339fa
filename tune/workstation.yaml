# The paper's 27 configurations and its syg baselines with shared negatives, sized for 2 cores and
# about 5 million tokens: 12 searches of 12 trials.
architecture: [RotE, RefE, AttE]
method: [kge, syg, static, altern]
composition: [add, Rh, Rt, BiD]

strategy: grid
milestones: 1
space:
  negatives: [10, 20, 30, 40]
  lr: [0.05, 0.1, 0.2]

dim: 64
sampler: shared
kg:
  epochs: 50
syntax:
  epochs: 2

# The search's rates suit these, which a large dataset's defaults would change.
batch_size: 1024
pool: 64
order: shuffled
bias_lr: 0.3
