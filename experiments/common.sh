# Sourced by the scripts for the paper's figures and tables. docs/reproducing.md describes the variables.

set -euo pipefail
: "${DATA:?Set DATA to the folder of the dataset, as in DATA=/data/stair $0}"
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
command -v stair >/dev/null || set_up "$(gpu_extras)"

SUFFIX=
[[ ${SMALL:-} != 1 ]] || SUFFIX=-small
OUT=${OUT:-runs/$(basename "$DATA")$SUFFIX}

# Becomes `stair reproduce`, so that a signal to the script reaches it.
reproduce() {
    for split in ${SPLITS:-}; do set -- "$@" --split "$split"; done
    for seed in ${SEEDS:-}; do set -- "$@" --seed "$seed"; done
    for setting in ${SET:-}; do set -- "$@" --set "$setting"; done
    exec stair reproduce "$DATA" --out "$OUT" "$@" \
        ${SUFFIX:+--small} ${LISTS:+--lists "$LISTS"} ${CACHE:+--cache "$CACHE"} ${GPUS:+--gpus "$GPUS"}
}
