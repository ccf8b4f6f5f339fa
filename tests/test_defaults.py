"""Defaults that depend on the device or the release never strand a begun run."""

import shutil

import pytest
from support import ROOT, run

from mugdist.config.defaults import for_device, with_original_defaults
from mugdist.config.settings import Settings
from mugdist.config.sources import load_settings
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.run import with_device_defaults

LONG = {"kg": 150_000, "syntax": 30_000_000}


def given(values):
    return Settings().replace(values)


@pytest.mark.parametrize(
    ("values", "device", "examples", "batch_size"),
    [
        ({}, "cuda", LONG, 16_384),
        ({}, "cpu", LONG, 4096),
        ({}, "cpu", LONG | {"syntax": 7_000_000}, 1024),
        ({"kg.lr": 0.1}, "cpu", LONG, 1024),
        ({"method": "kge"}, "cpu", {"kg": 150_000}, 1024),
        ({}, "cuda", LONG | {"syntax": 7_000_000}, 4096),
        ({}, "cuda", LONG | {"syntax": 1000}, 1024),
        ({}, "cuda", LONG | {"kg": 1000}, 1024),
        ({"method": "kge"}, "cuda", {"kg": 150_000}, 4096),
        ({"kg.batch_size": 1024}, "cuda", LONG, 1024),
        ({"sampler": "independent"}, "cuda", LONG, 1024),
        ({"pool": 2**16}, "cuda", LONG, 4096),  # a larger batch would be refused
    ],
)
def test_batches_are_large_where_the_corpus_is_long(values, device, examples, batch_size):
    settings = for_device(given(values), device, examples)
    assert settings.syntax.batch_size == batch_size
    assert (settings == given(values)) == (batch_size == 1024)


@pytest.mark.parametrize("values", [{}, {"bias_lr": 0.1, "kg.pool": 8}])
def test_a_begun_run_keeps_its_defaults(values):
    settings = given(values)
    first_release = settings.with_defaults({"pool": 32, "chunk": 64})
    on_cpu, on_gpu = (for_device(settings, device, LONG) for device in ("cpu", "cuda"))
    for stored in (settings, first_release, on_cpu, on_gpu, on_gpu.replace({"order": "shuffled"})):
        assert with_original_defaults(settings, stored) == stored
    former = {"batch_size": 4096, "syntax.pool": 42, "kg.lr": 0.5, "syntax.lr": 0.3, "bias_lr": 0.6}
    stored = settings.with_defaults(former | {"order": "permuted"})
    assert with_original_defaults(settings, stored) == stored
    # Only defaults are taken over. Anything else is left for the resume to refuse.
    assert with_original_defaults(settings, settings.replace({"pool": 7})) == settings
    explicit = settings.replace({"chunk": 32})
    assert with_original_defaults(explicit, first_release) == first_release.replace({"chunk": 32})


def test_the_first_releases_command_resumes_its_run(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "stored")
    settings = "dim=4 batch_size=4 epochs=24 pool=3 device=cpu lr=0.05"
    run("train", stored / "dataset", "--out", stored / "paused-run", *settings.split())
    assert load_model(stored / "paused-run")[1].settings.kg.chunk == 64 != Settings().kg.chunk


@pytest.mark.parametrize(
    ("overrides", "on_gpus", "is_large"),
    [([], True, True), ([], False, False), (["space.syntax.pool=[1,2]"], True, False)],
)
def test_a_new_sweep_takes_its_devices_defaults(dataset, tmp_path, overrides, on_gpus, is_large):
    file = ROOT / "tune/workstation.yaml"
    definition = load_sweep(file, ["epochs=10000", *overrides], PARTS)
    settings = with_device_defaults(definition, dataset, tmp_path / "new", on_gpus).settings
    assert (settings.syntax.batch_size > 1024) == is_large


@pytest.mark.parametrize(
    "preset", sorted(ROOT.glob("mugdist/config/presets/*.yaml")), ids=lambda path: path.stem
)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_preset_keeps_its_own_results(preset, device):
    settings = load_settings(None, [f"preset={preset.stem}"], PARTS)
    assert for_device(settings, device, LONG) == settings
