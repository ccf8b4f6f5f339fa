"""`status` for a single training, read from what it has saved."""

from pathlib import Path
from typing import Any

from mugdist.cli.terminal import say, say_fallback
from mugdist.errors import MugdistError
from mugdist.lock import Lock
from mugdist.train.checkpoint_manifest import checkpoint_folder, read_if_whole, saved_steps
from mugdist.train.history import History
from mugdist.train.progress import Progress


def read_run_status(run: Path) -> dict[str, Any]:
    is_running = Lock(
        run
    ).is_held()  # first, so that a run that ends meanwhile is not called paused
    checkpoints, is_finished = run / "checkpoints", (run / "model/model.json").exists()
    folders = (checkpoint_folder(checkpoints, step) for step in saved_steps(checkpoints)[::-1])
    saved = next(filter(None, map(read_if_whole, folders)), None)
    state = "finished" if is_finished else "running" if is_running else "paused"
    return {
        "finished": is_finished,
        "state": state,
        "step": saved and saved.step,
        "total_steps": saved and saved.total_steps,
        "fallback": saved and saved.fallback,
        "progress": _read_progress(run) if state == "running" else None,
        "validations": [{"step": v.step, "mrr": v.mrr} for v in History.of(run).validations],
    }


def show_run(status: dict[str, Any]) -> None:
    now = f": {Progress(**status['progress'])}" if status["progress"] else ""
    say(f"The training is {status['state']}{now}.")
    if status["step"]:
        total = f" of {status['total_steps']:,}" if status["total_steps"] else ""
        say(f"Its latest checkpoint is at step {status['step']:,}{total}.")
    if validations := status["validations"]:
        both = validations[-1], max(validations, key=lambda each: each["mrr"])
        latest, best = (f"{each['mrr']:.4f} at step {each['step']:,}" for each in both)
        say(f"Its validation MRR is {latest}; the best was {best}.")
    say_fallback("It", status["fallback"])


def _read_progress(run: Path) -> dict[str, Any] | None:
    try:
        return Progress.read(run).model_dump(exclude={"mugdist_version", "files"})
    except (MugdistError, FileNotFoundError):  # the training is starting, or saving its model
        return None
