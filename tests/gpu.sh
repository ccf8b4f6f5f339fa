#!/usr/bin/env bash
# A first timing, then the doctor, whole trainings and the kernels' tests, from a bare checkout. They
# need neither Ray nor the network. With MUGDIST_TEST_DATA, one training is of WN18RR.
#
#   tests/gpu.sh [PYTEST_OPTION...]     with $PYTHON, or else that of .venv, or else python3
#   tests/gpu.sh --prepare              beforehand, for a machine that lacks DuckDB or pyarrow
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 TRITON_INTERPRET=0
python=${PYTHON:-$(PATH=$PWD/.venv/bin:$PATH command -v python3)}
[ "${1-}" = --prepare ] && exec "$python" tests/gpu_datasets.py

"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")' &&
  "$python" -c 'import deepspeed, h5py, hypothesis, numba, pydantic, pytest, triton, xdist, xopen' || exit
status=0
# The limits keep both under 10 minutes. Most of the tests' time is compiling, so they share the GPU.
MUGDIST_TUNE_TILES=0 timeout 120 "$python" benchmarks/gpu.py --kernels || status=1
timeout 450 "$python" -m pytest -rsP --tb=short --numprocesses auto --maxprocesses 12 --dist worksteal \
  tests/test_on_a_gpu.py tests/test_sharded_gpus.py tests/test_triton.py tests/test_search_of_links.py "$@" || status=1
exit $status
