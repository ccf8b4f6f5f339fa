"""Compiles each kernel for a GPU that need not be here, as the back end would launch it.

    python tests/compile_triton.py CAPABILITY [DIM]

Prints the kernels' names, and fails if one needs more shared memory than some GPUs have.
"""

import sys

import torch
from problems import NAMES, problem
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from mugdist.config.settings import GraphSettings
from mugdist.kernels.gpu.backend import TritonBackend
from mugdist.kernels.gpu.sampling import draw_words
from mugdist.kernels.interface import Adagrad

DEFAULTS = GraphSettings()
SHARED_BYTES = 99 * 1024  # what every GPU from sm_80 on gives a program


class AbsentGpu:
    def get_current_device(self):
        return 0

    def get_current_stream(self, _device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)


def compile_only(kernel, grid):
    def launch(*arguments, **options):
        compiled = kernel.warmup(*arguments, grid=grid, **options)
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= SHARED_BYTES
        print(compiled.name)

    return launch


def main():
    driver.set_active(AbsentGpu())
    JITFunction.__getitem__ = compile_only
    dim = int(sys.argv[2]) if sys.argv[2:] else 300
    for name, shared in zip(NAMES, (True, False, True), strict=True):
        batch, rows, relations = problem(
            name, shared, dim=dim, chunk=DEFAULTS.chunk, width=DEFAULTS.pool
        )
        backend = TritonBackend(name)
        adagrad = Adagrad(torch.zeros(len(rows.values), 3), 0.1, 0.1)
        backend.descend_by_id(batch, rows.values, relations, torch.zeros_like(relations), adagrad)
    draw_words(batch.slots, torch.zeros(5, 3, dtype=torch.int32), batch.slots[:1], 0)


if __name__ == "__main__":
    main()
