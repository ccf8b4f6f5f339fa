# What `peer_trials` tries: every combination of one entry from each list, for so many seconds or
# one epoch. The winners belong in recipes.yaml.
CoDEx-S:
  seconds: 30
  PyTorch-BigGraph:
    - - &uniform {loss_fn: softmax, num_uniform_negs: 100, num_batch_negs: 50}
      - &many {loss_fn: softmax, num_uniform_negs: 500, num_batch_negs: 0}
    - [{dimension: 100}, {dimension: 400}]
    - [{lr: 0.03}, {lr: 0.1}, {lr: 0.3}]
  PyKEEN:
    - - &complex
        model: ComplEx
        model_kwargs: &small
          embedding_dim: 128
          loss: crossentropy
          entity_initializer: xavier_normal
          relation_initializer: xavier_normal
          regularizer: null
        training_loop: lcwa
        optimizer: adam
        batch_size: 512
      - {<<: *complex, model_kwargs: {<<: *small, embedding_dim: 256}}
      - {<<: *complex, model_kwargs: {<<: *small, embedding_dim: 512}}
    - - {optimizer_kwargs: {lr: 0.005}}
      - {optimizer_kwargs: {lr: 0.005, weight_decay: 0.00002}}
      - {optimizer_kwargs: {lr: 0.015, weight_decay: 0.00002}}
      - {optimizer_kwargs: {lr: 0.005, weight_decay: 0.00006}}
  dicee:
    - [{model: Keci}, {model: ComplEx}]
    - - {scoring_technique: KvsAll, embedding_dim: 64}
      - {scoring_technique: KvsAll, embedding_dim: 256, input_dropout_rate: 0.3}
      - {scoring_technique: 1vsAll, embedding_dim: 128}
    - [{lr: 0.02}, {lr: 0.1}]
  PyTorch Geometric:
    - &models
      - {model: RotatE, model_kwargs: {hidden_channels: 128, margin: 3, sparse: true}}
      - {model: RotatE, model_kwargs: {hidden_channels: 128, margin: 9, sparse: true}}
      - {model: ComplEx, model_kwargs: {hidden_channels: 128, sparse: true}}
    - - {optimizer: Adagrad, lr: 0.1, batch_size: 1024}
      - &adagrad {optimizer: Adagrad, lr: 0.3, batch_size: 1024}
      - {optimizer: SparseAdam, lr: 0.003, batch_size: 1024}
      - &adam {optimizer: SparseAdam, lr: 0.01, batch_size: 1024}
  further:  # where the best of those lay at an edge
    PyTorch-BigGraph:
      - {<<: *many, dimension: 400, lr: 1}
    dicee:
      - &keci {model: Keci, scoring_technique: KvsAll, embedding_dim: 64, lr: 0.1, init_param: xavier_normal}
      - {<<: *keci, lr: 0.02}
      - {<<: *keci, lr: 0.02, embedding_dim: 256, input_dropout_rate: 0.3}
    PyTorch Geometric:
      - {<<: *adagrad, model: RotatE, model_kwargs: {hidden_channels: 128, margin: 18, sparse: true}}

WN18RR:
  seconds: 40
  PyTorch-BigGraph:
    - [*uniform, {loss_fn: softmax, num_uniform_negs: 1000, num_batch_negs: 0}]
    - [{dimension: 400, lr: 0.1}, {dimension: 400, lr: 0.3}, {dimension: 400, lr: 0.3, comparator: squared_l2}]
  PyKEEN:
    - - &mure
        model: MuRE
        model_kwargs: {embedding_dim: 128, loss: bcewithlogits}
        training_loop: slcwa
        negative_sampler_kwargs: {num_negs_per_pos: 10, corruption_scheme: [tail]}
        optimizer: adam
        batch_size: 2048
      - {<<: *mure, model_kwargs: {embedding_dim: 64, loss: bcewithlogits}}
      - {<<: *mure, model: RotatE, model_kwargs: {embedding_dim: 64, loss: nssa}}
    - [{optimizer_kwargs: {lr: 0.005}}, {optimizer_kwargs: {lr: 0.015}}]
  dicee:
    - [&sampled {model: ComplEx, scoring_technique: NegSample, neg_ratio: 10, init_param: xavier_normal}]
    - [{embedding_dim: 64}, {embedding_dim: 192}]
    - [{lr: 0.005}, {lr: 0.02}]
  PyTorch Geometric:
    - *models
    - [*adagrad, *adam]
  further:  # one epoch of these takes minutes
    dicee:
      - {<<: *keci, embedding_dim: 32, lr: 0.02}
      - {<<: *sampled, scoring_technique: 1vsSample, embedding_dim: 64, lr: 0.02}
