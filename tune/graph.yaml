# A first search for a knowledge graph of your own, on its validation triples.
method: kge
architecture: [RotE, AttE]
objective: mrr
dim: 64
epochs: 10

space:
  lr: [0.1, 0.3]
