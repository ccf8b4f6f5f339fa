# Each trainer's recipes in `races`. docs/results.md says how they were chosen.
# The rates of mugdist fall, so it has several `runs`: whole trainings of rising
# length, with the settings of `common`.
WN18RR:
  source: wn18rr-offsets
  PyTorch-BigGraph:
    - {dimension: 400, loss_fn: softmax, num_uniform_negs: 1000, num_batch_negs: 0, lr: 0.3}
  PyKEEN:
    - model: MuRE
      model_kwargs: {embedding_dim: 64, loss: bcewithlogits}
      training_loop: slcwa
      negative_sampler_kwargs: {num_negs_per_pos: 10, corruption_scheme: [tail]}
      optimizer: adam
      optimizer_kwargs: {lr: 0.015}
      batch_size: 2048
  dicee:
    - model: ComplEx
      scoring_technique: NegSample
      neg_ratio: 10
      init_param: xavier_normal
      embedding_dim: 192
      lr: 0.02
  PyTorch Geometric:
    - model: RotatE
      model_kwargs: {hidden_channels: 128, margin: 3, sparse: true}
      optimizer: SparseAdam
      lr: 0.01
      batch_size: 1024
  mugdist:
    common: preset=wn18rr
    runs:
      - dim=128 epochs=2
      - dim=128 epochs=3
      - dim=128 epochs=5
      - dim=128 epochs=8
      - dim=128 epochs=12
      - dim=128 epochs=18
      - dim=128 epochs=30
      - epochs=60

CoDEx-S:
  source: graphs/codex-s
  PyTorch-BigGraph:
    - {dimension: 400, loss_fn: softmax, num_uniform_negs: 500, num_batch_negs: 0, lr: 0.3}
  PyKEEN:
    - &complex
      model: ComplEx
      model_kwargs: &small
        embedding_dim: 128
        loss: crossentropy
        entity_initializer: xavier_normal
        relation_initializer: xavier_normal
        regularizer: null
      training_loop: lcwa
      optimizer: adam
      optimizer_kwargs: {lr: 0.015, weight_decay: 0.00002}
      batch_size: 512
    - <<: *complex  # slower in a short trial, and better in the end
      model_kwargs: {<<: *small, embedding_dim: 256}
      optimizer_kwargs: {lr: 0.005, weight_decay: 0.00002}
  dicee:
    - {model: Keci, scoring_technique: KvsAll, embedding_dim: 64, lr: 0.1, init_param: xavier_normal}
  PyTorch Geometric:
    - model: RotatE
      model_kwargs: {hidden_channels: 128, margin: 18, sparse: true}
      optimizer: Adagrad
      lr: 0.3
      batch_size: 1024
  mugdist:
    common: preset=codex lr=0.3 bias_lr=0.05 relation_scale=0.1 n3=0.006
    runs:
      - dim=256 epochs=2
      - dim=256 epochs=3
      - dim=256 epochs=4
      - dim=256 epochs=5
      - dim=256 epochs=6
      - dim=256 epochs=8
      - dim=512 epochs=8
      - dim=1024 epochs=10
