# The run behind docs/results.md: the paper's 27 configurations and the syg baselines with
# shared negatives, sized for 2 cores and about 19 million tokens. 12 searches of 6 trials, then the
# winners under two more seeds.
architecture: [RotE, RefE, AttE]
method: [kge, syg, static, altern]
composition: [add, Rh, Rt, BiD]

strategy: grid
seeds: 3
space:
  negatives: [10, 25, 40]
  lr: [0.05, 0.2]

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
