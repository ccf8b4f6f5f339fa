"""A trial's record in the forms that Tune's loggers take."""

from pathlib import Path

from ray.train._internal.storage import StorageContext
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import LoggerCallback

from mugdist.sweep.comparison import Row, all_settings, curve_of, varied_settings
from mugdist.sweep.folder import SETTLED, SweepFolder, TrialRecord

ERROR_FILE = "error.txt"
_STATUS = {
    "running": TuneTrial.RUNNING,
    "paused": TuneTrial.PAUSED,
    "finished": TuneTrial.TERMINATED,
    "stopped_early": TuneTrial.TERMINATED,
    "diverged": TuneTrial.ERROR,
    "failed": TuneTrial.ERROR,
}


class LoggedTrial(TuneTrial):
    """A trial's record in the form that Tune's loggers and `ExperimentAnalysis` expect.

    Loggers write into the folder `scratch/NAME`, where a full quota cannot interrupt them.
    """

    def __init__(self, folder: SweepFolder, record: TrialRecord, scratch: Path) -> None:
        super().__init__(
            "mugdist",
            stub=True,
            trial_id=record.name,
            config=all_settings(folder, record),
            evaluated_params=varied_settings(folder, record),
            # When Tune opens an experiment, it replaces this path with the one that it was given.
            storage=StorageContext(scratch.parent, scratch.name, trial_dir_name=record.name),
        )
        self.custom_trial_name = record.name
        self.relative_logdir = record.name  # type: ignore[assignment]
        self.create_placement_group_factory()
        self.set_status(_STATUS[record.state])
        self.run_metadata.error_filename = ERROR_FILE if record.error else None  # type: ignore[assignment]

    @property
    def local_experiment_path(self) -> str:
        return self.remote_experiment_path

    @property
    def local_path(self) -> str:
        return str(self.path)


def results_of(folder: SweepFolder, record: TrialRecord) -> list[Row]:
    """Return the trial's curve as the results that Tune would have recorded.

    Tune's table leaves out a trial with no result, so one that has no curve gets an empty result.
    """
    rows = curve_of(folder, record) or [{"step": record.step, "score": None, "objective": None}]
    ongoing = {"state": "running", "done": False, "time_total_s": None}
    results = [
        {"timesteps_total": row.pop("step"), "training_iteration": number}
        | row
        | {"trial_id": record.name}
        | ongoing
        for number, row in enumerate(rows, 1)
    ]
    results[-1].update(
        state=record.state, done=record.state in SETTLED, time_total_s=record.training_seconds
    )
    return results


def log_whole(logger: LoggerCallback, trial: LoggedTrial, results: list[Row]) -> None:
    logger.log_trial_start(trial)
    for result in results:
        logger.log_trial_result(result["training_iteration"], trial, result)
    logger.log_trial_end(trial, failed=trial.status == TuneTrial.ERROR)
