# The search behind preset=wn18rr-small, on WN18RR's validation triples.
preset: wn18rr-small
architecture: [RotE, RotH]
objective: mrr
milestones: 1

space:
  lr: [0.3, 0.6]

# Shorter than the preset, to search quickly.
epochs: 100
