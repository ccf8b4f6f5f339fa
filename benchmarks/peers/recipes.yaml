# Each trainer's recipe in `races`. docs/results.md says how they were chosen.
# The rates of mugdist fall, so it has several `runs`: whole trainings of rising
# length, with the settings of `common`.
WN18RR:
  source: wn18rr-offsets
  PyTorch-BigGraph:
    {dimension: 400, loss_fn: softmax, num_uniform_negs: 1000, num_batch_negs: 0, lr: 0.3}
  PyKEEN:
    model: MuRE
    model_kwargs: {embedding_dim: 128, loss: bcewithlogits}
    training_loop: slcwa
    negative_sampler_kwargs: {num_negs_per_pos: 10, corruption_scheme: [tail]}
    optimizer: adam
    optimizer_kwargs: {lr: 0.005}
    batch_size: 2048
  mugdist:
    common: preset=wn18rr
    runs:
      - dim=128 epochs=3
      - dim=128 epochs=6
      - dim=128 epochs=12
      - dim=128 epochs=30
      - epochs=60

CoDEx-S:
  source: graphs/codex-s
  PyTorch-BigGraph:
    {dimension: 400, loss_fn: softmax, num_uniform_negs: 500, num_batch_negs: 0, lr: 0.1}
  PyKEEN:
    model: ComplEx
    model_kwargs:
      embedding_dim: 256
      loss: crossentropy
      entity_initializer: xavier_normal
      relation_initializer: xavier_normal
      regularizer: null
    training_loop: lcwa
    optimizer: adam
    optimizer_kwargs: {lr: 0.005, weight_decay: 0.00002}
    batch_size: 512
  mugdist:
    common: preset=codex
    runs:
      - dim=256 lr=0.3 relation_lr=0.05 epochs=2
      - dim=256 lr=0.3 relation_lr=0.05 epochs=4
      - dim=256 lr=0.3 relation_lr=0.05 epochs=8
      - dim=256 lr=0.3 relation_lr=0.05 epochs=12
      - dim=512 lr=0.3 relation_lr=0.05 epochs=16
      - ""
