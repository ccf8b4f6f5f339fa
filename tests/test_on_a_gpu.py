"""The commands on a real GPU, for `tests/gpu.sh`."""

import pytest
import torch
from gpu_datasets import made_or_brought, wn18rr
from support import ON_GPU, SMALL, relative_error, run, weights

from mugdist.doctor.checks import examine
from mugdist.train.history import History

pytestmark = pytest.mark.skipif(not ON_GPU, reason="needs a GPU, and tests/gpu.sh")


def test_the_doctor_passes_every_gpu():
    """Its other findings may fail, since this machine need have neither Ray nor MPI."""
    findings = {finding.subject: finding for finding in examine()}
    for subject in ("GPUs", "Kernels", "Ranks"):
        assert findings[subject].verdict == "ok", findings[subject]
    assert len(findings["Kernels"].lines) == torch.cuda.device_count()


@pytest.mark.parametrize(("ranks", "table"), [(1, "sharded"), (1, "zero"), (2, "sharded")])
def test_the_command_trains_the_same_model_as_on_the_cpu(dataset, tmp_path, ranks, table):
    if torch.cuda.device_count() < ranks:
        pytest.skip(f"needs {ranks} GPUs")
    settings = *SMALL, f"table={table}"
    run("train", dataset.folder, "--out", tmp_path / "cpu", *settings, "backend=torch")
    on_gpus = "--out", tmp_path / "gpu", "--ranks", ranks, *settings, "device=cuda"
    assert "triton back end" in run("train", dataset.folder, *on_gpus).stderr
    assert max(map(relative_error, weights(tmp_path / "gpu"), weights(tmp_path / "cpu"))) < 1e-3


def validation_mrr(dataset, out, *settings):
    done = run("train", dataset.folder, "--out", out, *settings)
    assert ("triton back end" in done.stderr) == ("device=cuda" in settings), done.stderr
    print(*settings, f"MRR {(mrr := History.of(out).best.mrr):.4f}")
    return mrr


def test_a_whole_training_is_as_good_as_on_the_cpu(dataset, tmp_path):
    settings = *SMALL, "kg.epochs=60", "validate_every=60", "order=permuted"
    on_cpu = validation_mrr(dataset, tmp_path / "cpu", *settings, "backend=torch")
    on_gpu = validation_mrr(dataset, tmp_path / "gpu", *settings, "device=cuda")
    assert on_gpu == pytest.approx(on_cpu, abs=0.02)


def test_wn18rr_reaches_its_quality(real_data, tmp_path):
    dataset = made_or_brought(wn18rr, tmp_path / "dataset")
    settings = "preset=wn18rr", "validate_every=200", "device=cuda"
    assert validation_mrr(dataset, tmp_path / "run", *settings) > 0.49
