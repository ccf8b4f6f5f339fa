# The search behind preset=wn18rr, on WN18RR's validation triples.
preset: wn18rr
objective: mrr
milestones: 1

space:
  negatives: [3, 10]
  lr: [0.15, 0.3]

# Shorter than the preset, to search quickly.
epochs: 100
