# Not in the paper: how hard the knowledge graph should pull, judged by graph completion and
# similarity together, beside a kge with the same choices. Prepare the dataset with --link-lemmas.
# About 15 minutes on 2 cores for 19 million tokens.
preset: balanced
method: [kge, altern]
objective: [clean_mrr, men]
milestones: 2

space:
  kg.lr: [0.2, 0.4, 0.8]
  kg.lr_schedule: [constant, linear]

# Shorter than the preset, to search quickly.
kg:
  epochs: 120
syntax:
  epochs: 9
