# The paper's Table 3 under its own recipe, with no search, for GPUs. Configurations of one
# architecture and method that have the same negative rate share a trial, so there are 20.
preset: paper
architecture: [RotE, RefE, AttE]
method: [kge, static, altern]
composition: [add, Rh, Rt, BiD]

pinned:
  RotE-kge-add: {negatives: 10}
  RefE-kge-add: {negatives: 10}
  AttE-kge-add: {negatives: 10}
  RotE-static-add: {negatives: 40}
  RotE-static-Rh: {negatives: 40}
  RotE-static-Rt: {negatives: 35}
  RotE-static-BiD: {negatives: 20}
  RefE-static-add: {negatives: 20}
  RefE-static-Rh: {negatives: 20}
  RefE-static-Rt: {negatives: 40}
  RefE-static-BiD: {negatives: 35}
  AttE-static-add: {negatives: 30}
  AttE-static-Rh: {negatives: 30}
  AttE-static-Rt: {negatives: 40}
  AttE-static-BiD: {negatives: 10}
  RotE-altern-add: {negatives: 40}
  RotE-altern-Rh: {negatives: 40}
  RotE-altern-Rt: {negatives: 35}
  RotE-altern-BiD: {negatives: 15}
  RefE-altern-add: {negatives: 40}
  RefE-altern-Rh: {negatives: 40}
  RefE-altern-Rt: {negatives: 35}
  RefE-altern-BiD: {negatives: 40}
  AttE-altern-add: {negatives: 40}
  AttE-altern-Rh: {negatives: 35}
  AttE-altern-Rt: {negatives: 40}
  AttE-altern-BiD: {negatives: 35}
