# shellcheck shell=bash
# Sourced by each job script, whose process then becomes Python.

if [ -f "$MUGDIST_CHECKOUT/slurm/site.sh" ]; then
  # In a function, so that the site's commands cannot change the script's arguments.
  load_site() { source "$MUGDIST_CHECKOUT/slurm/site.sh"; }
  load_site || { echo "error: slurm/site.sh failed; see above" >&2 && exit 1; }
fi

python=${MUGDIST_PYTHON:-$MUGDIST_CHECKOUT/.venv/bin/python}
if [ -z "${MUGDIST_PYTHON-}" ] && [ ! -e "$python" ]; then
  python=python3
fi
if ! "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("ray"))'; then
  echo "error: $python has no mugdist; install it (docs/cluster.md), or set MUGDIST_PYTHON" >&2
  exit 1
fi

trap '' USR1 # until Python has caught it
exec "$python" -m mugdist.cli.job "$@"
