# The trainings of `gene_race`. Each trainer's time to an MRR is the least among its own.
mugdist:
  - dim=64 distribution=degree lr_schedule=linear lr=0.4 epochs=2 architecture=RotE degree_power=1
  - >-
    dim=64 distribution=degree lr_schedule=linear lr=0.4 epochs=3 architecture=RotE degree_power=1
    relation_schedule=linear bias_lr=0.1

PyTorch-BigGraph:
  - &first
    operator: complex_diagonal
    dimension: 64
    loss_fn: softmax
    num_uniform_negs: 50
    num_batch_negs: 50
    lr: 0.3
    num_epochs: 2
  - &uniform {<<: *first, num_uniform_negs: 100, num_batch_negs: 0, num_epochs: 6}
  - {<<: *uniform, operator: translation, lr: 0.1, num_epochs: 2}
  - {<<: *uniform, lr: 0.6}
