# What `peer_trials` tries on each graph: every combination of one entry from each list.
# The winners belong in recipes.yaml.
PyTorch-BigGraph:
  - - {loss_fn: softmax, num_uniform_negs: 500, num_batch_negs: 0}
    - {loss_fn: softmax, num_uniform_negs: 1000, num_batch_negs: 50}
  - [{dimension: 200}, {dimension: 400}]
  - [{lr: 0.03}, {lr: 0.1}, {lr: 0.3}]

PyKEEN:
  - - &mure
      model: MuRE
      model_kwargs: {embedding_dim: 128, loss: bcewithlogits}
      training_loop: slcwa
      negative_sampler_kwargs: {num_negs_per_pos: 10, corruption_scheme: [tail]}
      optimizer: adam
      batch_size: 2048
    - {<<: *mure, model: RotatE, model_kwargs: {embedding_dim: 128, loss: nssa}}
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
      batch_size: 512
    - {<<: *complex, model_kwargs: {<<: *small, embedding_dim: 256}}
  - - {optimizer_kwargs: {lr: 0.002}}
    - {optimizer_kwargs: {lr: 0.01}}
    - {optimizer_kwargs: {lr: 0.005, weight_decay: 0.00002}}

dicee:
  - [{model: Keci}, {model: ComplEx}]
  - - {scoring_technique: KvsAll, embedding_dim: 64}
    - {scoring_technique: KvsAll, embedding_dim: 256, input_dropout_rate: 0.3}
    - {scoring_technique: 1vsAll, embedding_dim: 128}
  - [{lr: 0.01}, {lr: 0.1}]

PyTorch Geometric:
  - - {model: RotatE, model_kwargs: {hidden_channels: 128, margin: 3, sparse: true}}
    - {model: RotatE, model_kwargs: {hidden_channels: 128, margin: 9, sparse: true}}
    - {model: ComplEx, model_kwargs: {hidden_channels: 128, sparse: true}}
  - - {optimizer: Adagrad, lr: 0.1, batch_size: 1024}
    - {optimizer: Adagrad, lr: 0.3, batch_size: 1024}
    - {optimizer: SparseAdam, lr: 0.003, batch_size: 1024}
    - {optimizer: SparseAdam, lr: 0.01, batch_size: 1024}
