# shellcheck shell=bash
# Sourced by each job script, whose process then becomes Python.

arguments=("$@") # the site's commands may change these
if [ -f "$MUGDIST_CHECKOUT/slurm/site.sh" ]; then
  # Only its own lines count: what a module system sources fails harmlessly all the time.
  site_failed() { echo "error: slurm/site.sh:$1: this line failed" >&2 && exit 1; }
  trap '[[ $BASH_SOURCE != /dev/fd/* ]] || site_failed $LINENO' ERR
  as_on_linux='1s/^\xEF\xBB\xBF//; s/\r$//; s/\r/\n/g'
  source <(sed "$as_on_linux" "$MUGDIST_CHECKOUT/slurm/site.sh" && printf '\n:\n')
  [ $? = 0 ] || { echo "error: slurm/site.sh is not valid bash; see above" >&2 && exit 1; }
  trap - ERR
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
exec "$python" -m mugdist.cli.job "${arguments[@]}"
