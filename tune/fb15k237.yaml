# The search behind preset=fb15k237, on FB15k-237's validation triples.
preset: fb15k237
objective: mrr
milestones: 1

space:
  n3: [0.05, 0.08]
  lr: [0.3, 0.6]

# Smaller than the preset, to search quickly.
dim: 512
pool: 256
chunk: 128
epochs: 5
