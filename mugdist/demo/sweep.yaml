# The demo's sweep: 9 configurations and a baseline, from 4 searches of 4 trials.
architecture: AttE
method: [kge, syg, static, altern]
space:
  negatives: [2, 10]
  lr: [0.05, 0.2]

dim: 32
batch_size: 256
kg:
  epochs: 100
syntax:
  epochs: 3
