#!/usr/bin/env bash
# The GPU's tests and benchmark, from a bare checkout. They need neither Ray nor the network.
#
#   tests/gpu.sh     with $PYTHON, or else that of .venv, or else python3
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 TRITON_INTERPRET=0
python=${PYTHON:-$(PATH=$PWD/.venv/bin:$PATH command -v python3)}

"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")' &&
  "$python" -c 'import deepspeed, h5py, hypothesis, numba, pydantic, pytest, triton, xopen' || exit
status=0
# The limits keep both under 10 minutes, and let the benchmark run even if a test hangs.
timeout 330 "$python" -m pytest -v tests/test_triton.py tests/test_sharded_gpus.py -k 'not compile' || status=1
timeout 240 "$python" tests/benchmarks/gpu.py || status=1
exit $status
