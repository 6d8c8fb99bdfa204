# Sourced by the scripts for the paper's figures and tables. docs/reproducing.md describes the variables.

set -euo pipefail
: "${DATA:?Set DATA to the folder of the dataset, as in DATA=/data/stair $0}"
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
command -v stair >/dev/null || set_up "$(gpu_extras)"

SUFFIX=
[[ ${SMALL:-} != 1 ]] || SUFFIX=-small
OUT=${OUT:-runs/$(basename "$DATA")$SUFFIX}
SPLITS=${SPLITS:-$(stair check "$DATA" ${LISTS:+--lists "$LISTS"} --print-splits)}

# train_split SPLIT NAME, where NAME is a recipe, or resnet3d-FRAMES.
train_split() {
    local options=(--split "$1" --out "$OUT/split$1/$2")
    [[ $2 != *-* ]] || options+=(--set "frames=${2#*-}")
    for setting in ${SET:-}; do options+=(--set "$setting"); done
    stair train "${2%-*}$SUFFIX" "$DATA" "${options[@]}" \
        ${LISTS:+--lists "$LISTS"} ${CACHE:+--cache "$CACHE"} ${GPUS:+--gpus "$GPUS"}
}

train() {
    for split in $SPLITS; do
        for name in "$@"; do train_split "$split" "$name"; done
    done
}

fuse() {
    for split in $SPLITS; do
        stair fuse "$OUT/split$split/spatial" "$OUT/split$split/temporal" --out "$OUT/split$split/two-stream"
    done
}
