"""Compiles every kernel for a GPU that need not be here, as a training would launch it.

    python tests/compile_triton.py CAPABILITY [KEY=VALUE...] [--tilings]

CAPABILITY is like 80 or 90. The keys are a training's settings. Without `architecture` or
`sampler`, it takes each in turn. `--tilings` adds those that a GPU chooses among. It prints what
each kernel needs, and fails if that is more shared memory than some GPUs have. Triton's
interpreter, which the other tests use, hides compiler faults.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile

os.environ["TRITON_INTERPRET"] = "0"

import numpy as np
import torch
from problems import EVERYTHING_ADDED, NAMES, changes, problem
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from mugdist.config.sources import load_settings
from mugdist.errors import MugdistError
from mugdist.kernels.gpu.backend import TritonBackend
from mugdist.kernels.gpu.cache import use_checked_cache
from mugdist.kernels.gpu.examples import permuted_examples, subsample
from mugdist.kernels.gpu.sampling import draw_batch, draw_mask
from mugdist.model.geometry import PARTS
from mugdist.train import backends

SHARED_BYTES = 99 * 1024  # what every GPU from sm_80 on gives a program


class AbsentGpu:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return 0

    def get_current_stream(self, _device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def compile_in_place_of_launches(capability):
    seen = set()

    def compile_only(kernel, grid):
        def launch(*arguments, **options):
            compiled = kernel.warmup(*arguments, grid=grid, **options)
            if compiled.hash not in seen:
                seen.add(compiled.hash)
                report(compiled)

        return launch

    driver.set_active(AbsentGpu(capability))
    JITFunction.__getitem__ = compile_only


def report(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = subprocess.check_output(command, text=True)
    registers, spilled = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    shared = compiled.metadata.shared
    loads = re.findall(r"ld\.global\.(?:v(\d)\.)?b32", compiled.asm["ptx"])
    widest = 4 * max((int(count or 1) for count in loads), default=0)
    needs = f"registers={registers} spilled={spilled} shared={shared} widest_load={widest}"
    needs += " wgmma" * ("wgmma" in compiled.asm["ptx"])
    print(compiled.name, needs, flush=True)
    if shared > SHARED_BYTES:
        sys.exit(f"{compiled.name} needs more than {SHARED_BYTES} bytes of shared memory")


def take_steps(settings, graph, tilings):
    """On a whole table, as a rank of a sharded one does, and with a plug-in's query."""
    own, graphs = settings.of(graph), 2 * (settings.biases == "per_graph")
    sizes = {"dim": settings.dim, "chunk": own.chunk, "width": own.width, "graphs": graphs}
    sizes |= own.model_dump(include={"corrupt", *EVERYTHING_ADDED})
    inputs = problem(settings.architecture, own.sampler == "shared", n=4, loss=own.loss, **sizes)
    examples = torch.zeros(4, 3, dtype=torch.int32)
    slots = inputs.batch.slots
    draw_batch(examples, examples, slots[:3], slots[:1], 0, own.negatives_in(4), own.pool, 1)
    draw_mask(torch.empty(4, settings.dim), inputs.batch.slots[:1], 2**48, 2**29, 1.5)
    for triples in (examples, torch.zeros(4, 4, dtype=torch.int32)):
        subsample(triples, torch.ones(1, dtype=torch.float64), 2, np.uint64(0))
        permuted_examples(triples, range(3), np.uint64(0), 0)
    for tiling in tilings:
        backend = inputs.backend(TritonBackend)
        backend.tilings[inputs.batch.settings] = tiling
        changes(backend, inputs)
    changes(inputs.backend(TritonBackend), inputs, n_borrowed=2)
    if own.sampler == "independent":  # which compiles faster
        changes(inputs.backend(TritonBackend, autograd=True), inputs)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("capability", type=int)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--tilings", action="store_true")
    arguments = parser.parse_args()
    try:
        given = load_settings(None, arguments.settings, PARTS).with_defaults({"dim": 300})
    except MugdistError as error:
        sys.exit(f"error: {error}")
    use_checked_cache()
    compile_in_place_of_launches(arguments.capability)
    for name, sampler in itertools.product(NAMES, ("shared", "independent")):
        settings = given.with_defaults({"architecture": name, "sampler": sampler})
        for graph in settings.roles:
            take_steps(settings, graph, backends.tilings()[: None if arguments.tilings else 1])


if __name__ == "__main__":
    main()
