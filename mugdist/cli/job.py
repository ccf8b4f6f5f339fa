"""`python -m mugdist.cli.job`, which the scripts in slurm/ become."""

import os
import signal


def main() -> None:
    # First of all: Slurm's warning can come in a job's first second. Both wait for the supervisor.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
    if os.environ.pop("MUGDIST_WARNED", None):
        os.kill(os.getpid(), signal.SIGUSR1)
    from mugdist.cli.job_commands import run

    run()


if __name__ == "__main__":
    main()
