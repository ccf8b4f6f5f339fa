"""Made-up trial records, and sweeps that hold them."""

from statistics import fmean

from mugdist.config.settings import Settings
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import Evaluation, SweepFolder, SweepManifest, TrialRecord
from mugdist.train.checkpoint_manifest import CheckpointManifest, checkpoint_folder

GRID = {"lr": [0.1, 0.2, 0.3], "negatives": [1, 2]}


def define(space=GRID, settings=Settings(), **options):  # noqa: B008 (it is frozen)
    return SweepDefinition(settings=settings, space=space, composition=["add", "Rh"], **options)


def record(number, add, rh=(0, 0), test=(0, 0), state="finished", milestone=4, point=None):
    def figures(splits):
        numbered = {str(number): accuracy for number, accuracy in enumerate(splits)}
        return {"accuracy": fmean(splits), "splits": numbered, "coverage": 1}

    plane = {
        "validation": {"add": figures(add), "Rh": figures(rh)},
        "test": {"add": figures(test), "Rh": figures(test)},
    }
    return TrialRecord(
        search="AttE-altern",
        number=number,
        point=point or {},
        dataset_fingerprint="",
        state=state,
        step=milestone,
        evaluations=[Evaluation(milestone=milestone, step=milestone, scores={"plane": plane})],
        error="why" if state in ("failed", "diverged") else None,
    )


def folder_of(path, records, **options):
    inputs = {"dataset": None, "rating_fingerprints": {}, "plugins": {}}
    inputs |= {"dataset_fingerprint": "", "plane_fingerprint": ""}
    SweepManifest(definition=define(**options), **inputs).write(path)
    folder = SweepFolder(path)
    for trial in records:
        store(folder, trial)
    return folder


def store(folder, trial):
    """With a checkpoint that holds no rows."""
    folder.write_trial(trial)
    checkpoint = checkpoint_folder(folder.checkpoints_folder(trial.name), trial.step)
    checkpoint.mkdir(parents=True, exist_ok=True)
    facts = {"dataset_fingerprint": "", "kg_fingerprint": None, "words": 0, "ranks": 1}
    CheckpointManifest(settings=Settings(), step=trial.step, **facts).write(checkpoint)


def with_scores(trial, **scores):
    trial.evaluations[-1].scores.update(scores)
    return trial


def rated(number, mrr, men, plane=(0.5,), search="AttE-altern", **more):
    return with_scores(
        record(number, plane, **more).changed(search=search),
        completion={"validation": {"mrr": mrr}},
        sets={"men": {"kind": "similarity", "file": "men", "validation": {"spearman": men}}},
    )
