"""Run as a job: print, as JSON, what the tasks of mugdist's steps find on their nodes."""

import json
import os
import subprocess
import sys

from mugdist.cluster import slurm, steps

CPUS = ["sh", "-c", "echo $SLURMD_NODENAME=$(nproc)"]
GPUS = ["sh", "-c", "echo $SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES"]
LAUNCH = """
import os
from mugdist.cluster.processes import find_launch, mpi_tasks
launcher, _, size = find_launch()
print(f"{os.environ['SLURMD_NODENAME']}={launcher},{size},{mpi_tasks()[0]}")
"""


def lines(*commands):
    found = []
    for command in commands:
        process = steps.start(command, stdout=subprocess.PIPE)
        found += process.communicate(timeout=300)[0].split()
    return sorted(found)


job = slurm.Allocation.current()
first, second = job.nodes
shown = {"resubmission": job.resubmission(["script"])}
if ranks := {node: node.gpus for node in job.nodes if node.gpus}:
    layouts = (*({node: 1} for node in ranks), ranks)
    shown["gpus"] = lines(*(steps.srun(tasks, GPUS, gpus=True) for tasks in layouts))
shown["cpus"] = lines(steps.srun({second: 1}, CPUS), steps.srun({first: 1, second: 2}, CPUS))
shown["cpus of a plain srun"] = lines(
    ["srun", "--nodes=2", "--ntasks=2", "--whole", "--gres=none", *CPUS]
)
shown["cpus of the script"] = len(os.sched_getaffinity(0))
shown["launches"] = lines(steps.srun({first: 1, second: 1}, [sys.executable, "-c", LAUNCH]))
print(json.dumps(shown))
