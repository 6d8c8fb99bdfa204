#!/usr/bin/env bash
# Figures 3 to 5: what the videos of DATA show of people, and those of any datasets given as arguments.
source "$(dirname "$0")/common.sh"

exec stair census "$DATA" "$@" --out "$OUT/census" ${SAMPLE:+--sample "$SAMPLE"} ${GPUS:+--gpus "$GPUS"}
