"""The Triton kernels through the real compiler, whose faults the interpreter hides."""

import os
import random
import subprocess
import sys

import pytest
from problems import LOSSES, NAMES
from support import PATIENCE, ROOT

from mugdist.config.sources import load_settings
from mugdist.kernels.gpu.cache import NO_WGMMA
from mugdist.model.geometry import PARTS
from mugdist.train.backends import tilings

pytestmark = pytest.mark.cluster

KERNELS = {
    *("draw_uses", "draw_dropout", "claim_words", "find_holders", "clear_sums", "adagrad"),
    *("write_queries", "order_by_relation", "differentiate_queries", "add_heads"),
    *("score_pools", "score_independent", "draw_lots", "gather_examples", "add_returned"),
}


def sample_settings():
    """The corners, and then sizes that are uniform in their logarithm."""
    chance = random.Random(0)
    sizes = [(2, 1, 1), (1024, 512, 512), (300, 65, 1), (2, 1, 512)]
    sizes += [
        (2 * round(512 ** chance.random()), *(round(512 ** chance.random()) for _ in range(2)))
        for _ in range(4)
    ]
    sizes += [(32, 256, 128), (128, 64, 32)]
    more = {
        0: "corrupt=both",
        5: "biases=per_graph",
        6: "dropout=0.1",
        9: "corrupt=both dropout=0.1",
    }
    return [
        (
            capability,
            f"architecture={NAMES[n]} loss={LOSSES[n % 3]} dim={dim} pool={pool} "
            f"negatives={pool} chunk={chunk} {more.get(n, '')}",
        )
        for n, (dim, pool, chunk) in enumerate(sizes)
        for capability in ((80, 90) if n < 2 else (90,) if n % 2 == 0 else (80,))
    ]


@pytest.fixture(scope="module")
def compile_for(tmp_path_factory):
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}

    def compile_kernels(capability, settings="", status=0, **variables):
        command = [sys.executable, ROOT / "tests/compile_triton.py", str(capability)]
        done = subprocess.run(
            [*command, *settings.split()],
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stderr
        return done

    return compile_kernels


def kernels_in(done):
    return {line.split()[0] for line in done.stdout.splitlines()}


@pytest.mark.parametrize("capability", [80, 90])
def test_the_default_shapes_compile_without_spills(compile_for, capability):
    done = compile_for(capability, "architecture=AttE")
    assert kernels_in(done) == KERNELS
    assert [line for line in done.stdout.splitlines() if " spilled=0 " not in line] == []


@pytest.mark.parametrize(("capability", "settings"), sample_settings())
def test_other_shapes_compile(compile_for, capability, settings):
    own = load_settings(None, settings.split(), PARTS).syntax
    is_long = own.chunk * own.group > 32 or own.pool > 64
    of_long_chunks = {"differentiate_pools"} if is_long else set()
    assert kernels_in(compile_for(capability, settings)) == KERNELS | of_long_chunks


def test_every_tiling_compiles_and_loads_16_bytes_at_a_time(compile_for):
    lines = compile_for(90, "architecture=AttE sampler=shared --tilings").stdout.splitlines()
    tiled = [line for line in lines if line.startswith("score_pools") and "widest_load=16" in line]
    assert len(tiled) == len(tilings())


def test_hopper_can_do_without_wgmma(compile_for):
    settings = "architecture=AttE sampler=shared"
    assert " wgmma" in compile_for(90, settings).stdout
    without = compile_for(90, settings, **{NO_WGMMA: "1"}).stdout.splitlines()
    assert [line for line in without if " wgmma" in line or " spilled=0 " not in line] == []


def test_an_unknown_key_is_refused(compile_for):
    assert "did you mean 'pool'" in compile_for(90, "pol=128", status=1).stderr


def test_a_damaged_or_unusable_cache_only_costs_time(compile_for, tmp_path):
    small = "architecture=RotE dim=2 sampler=independent negatives=1"
    folders = {"TRITON_CACHE_DIR": "/proc/none", "TMPDIR": str(tmp_path), "HOME": "/proc/none"}
    first = compile_for(90, small, **folders).stdout
    cached = list(tmp_path.glob("kernels-mugdist-*/triton/*/*.cubin"))
    assert len(cached) == len(first.splitlines())
    for path in [*cached[:3], *cached[3].parent.iterdir(), cached[4].with_suffix(".json")]:
        path.write_bytes(b"")
    assert compile_for(90, small, **folders).stdout == first
    assert all(path.stat().st_size for path in cached)
