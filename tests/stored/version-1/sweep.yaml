composition: Rh
milestones: 1
space:
  lr: [0.05]
dim: 4
batch_size: 4
epochs: 24
pool: 3
device: cpu
