"""The time and the `sbatch` line with which a job's log opens. test_cluster submits such lines."""

import lzma

import pytest
from support import ROOT, make_dataset

from mugdist.cluster.machine import Resources
from mugdist.cluster.partitions import list_requests, read_node_types
from mugdist.cluster.slurm import Allocation
from mugdist.model.geometry import PARTS
from mugdist.sweep.definition import load_sweep
from mugdist.sweep.estimate import GuessedSize, guess_size, seconds_on_cpus
from mugdist.sweep.folder import SweepFolder

SINFO = """\
cpu*|up|3-00:00:00|128|512000|(null)|mix
debug|up|30:00|64|256000|gpu:a100:4(S:0-1)|idle
closed|down|infinite|64|256000|gpu:8|idle
broken|up|infinite|64|256000|gpu:8|drain
silent|up|infinite|64|256000|gpu:8|idle*
old|up|4:00:00|6|1|gpu:v100:2,mps:200|alloc
gpu|up|2-00:00:00|64|256000|gpu:h100:2(S:0),gpu:1g.10gb:2,gpumem:no_consume:80G|mix
gpu|up|2-00:00:00|64|256000|gpu:h100:2(S:0),gpu:1g.10gb:2,gpumem:no_consume:80G|idle~
"""


def requests(on_gpus, **fields):
    job = Allocation("7", (), {"Partition": "cpu", "Account": "(null)"} | fields)
    return [" ".join(each.flags) for each in list_requests(read_node_types(SINFO), job, on_gpus)]


def test_gpus_are_sought_in_the_largest_partition_that_is_in_service():
    assert requests(on_gpus=True)[:3] == [
        "--partition=gpu --nodes=1 --gres=gpu:4 --cpus-per-task=16 --mem=32768M --time=12:00:00",
        "--partition=gpu --nodes=1 --gres=gpu:1 --cpus-per-task=4 --mem=8192M --time=12:00:00",
        "--partition=old --nodes=1 --gres=gpu:2 --cpus-per-task=6 --time=4:00:00",
    ]
    assert {line.split()[0] for line in requests(on_gpus=True)[4:]} == {"--partition=debug"}


def test_the_jobs_own_partition_and_account_are_kept():
    first = requests(on_gpus=True, Partition="old", Account="nlp")[0]
    assert first.startswith("--partition=old --account=nlp ")


def test_preparing_takes_no_gpu_node_where_there_are_others():
    assert requests(on_gpus=False, Partition="gpu")[0] == (
        "--partition=cpu --nodes=1 --cpus-per-task=16 --mem=26112M --time=12:00:00"
    )


def days(file, out, concurrency=1):
    text8 = GuessedSize({"kg": 154_462, "syntax": 29_650_874})
    layout = Resources("cpu", 1, 1, concurrency)
    return seconds_on_cpus(load_sweep(file, [], PARTS), text8, out, layout) / 86_400


def test_the_papers_sweep_takes_days_on_one_core(tmp_path):
    alone, with_504, with_1000 = (
        days(ROOT / "tune/paper.yaml", tmp_path, n) for n in (1, 504, 1000)
    )
    assert 9 < alone < 11  # as docs/cluster.md says
    assert alone / 504 < with_504 == with_1000 < alone / 50  # the longest trial


@pytest.mark.parametrize("file", sorted(ROOT.glob("tune/*.yaml")), ids=lambda file: file.name)
def test_every_shipped_sweep_loads_and_has_trials_to_estimate(file, tmp_path):
    assert days(file, tmp_path) > 0


def test_finished_trials_take_no_more_time(tmp_path):
    stored = ROOT / "tests/stored/version-1/sweep"
    definition, size = SweepFolder(stored).definition, GuessedSize({"kg": 1000, "syntax": 1000})
    layout = Resources("cpu", 1, 1, 1)
    assert seconds_on_cpus(definition, size, tmp_path, layout) > 0
    assert seconds_on_cpus(definition, size, stored, layout) == 0


@pytest.mark.slow
def test_sizes_are_guessed_to_within_a_third(real_data, tmp_path):
    packed, plain = real_data / "wikipedia/parsed/part-00.conllu.xz", tmp_path / "part.conllu"
    plain.write_bytes(lzma.decompress(packed.read_bytes()))
    actual = make_dataset(tmp_path / "dataset", real_data / "wn18rr", [plain]).examples
    for corpus in (packed, plain):
        guess = guess_size(real_data / "wn18rr", [corpus])
        assert guess.examples == pytest.approx(actual, rel=1 / 3)
        assert guess.parsing_seconds == 0
    text = guess_size(None, [real_data / "wikipedia/text8-style.txt.xz"])
    assert text.examples["syntax"] == pytest.approx(1.6e6, rel=1 / 3)
    assert text.parsing_seconds > 60
