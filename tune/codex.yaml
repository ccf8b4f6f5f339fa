# The search behind preset=codex, on CoDEx-S's validation triples.
preset: codex
objective: mrr
milestones: 1

space:
  n3: [0.01, 0.02]
  lr: [0.15, 0.3]
