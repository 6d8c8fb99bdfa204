#!/usr/bin/env bash
# Installs the project with its development tools, and runs the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/../experiments/setup.sh"
set_up "dev,mpi${EXTRAS:+,$EXTRAS}"

cd "$ROOT"
# One process for each core and one thread in each is quicker than the other way round.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1
python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
