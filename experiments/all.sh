#!/usr/bin/env bash
# Every figure and table. The runs are independent, so each GPU takes runs of its own: that needs no communication.
source "$(dirname "$0")/common.sh"

lanes=()
for part in ${GPUS:+${GPUS//,/ }}; do
    if [[ $part == *-* ]]; then lanes+=($(seq "${part%-*}" "${part#*-}")); else lanes+=("$part"); fi
done
((${#lanes[@]})) || lanes=("")

runs=()
for name in resnet3d-60 resnet3d-30 temporal resnet3d-16 lrcn spatial; do
    for split in $SPLITS; do runs+=("$split $name"); done
done

trap 'exit 1' INT # or Ctrl-C would end only the next command, and pass for a few unreadable videos

# One pass over the videos with all the GPUs, so that the lanes do not each make the same frames.
[[ $SUFFIX ]] ||
    stair prepare "$DATA" --flow brox ${LISTS:+--lists "$LISTS"} ${CACHE:+--cache "$CACHE"} ${GPUS:+--gpus "$GPUS"} ||
    echo "Going on with the videos that could be read." >&2

set -m # each lane is a process group, so that one signal reaches all of it
pids=()
trap 'for pid in "${pids[@]}"; do kill -- "-$pid" 2>/dev/null || true; done; wait; exit 1' INT TERM HUP
for lane in "${!lanes[@]}"; do
    for ((i = lane; i < ${#runs[@]}; i += ${#lanes[@]})); do
        GPUS=${lanes[lane]} train_split ${runs[i]}
    done </dev/null &
    pids+=($!)
done
set +m
status=0
for pid in "${pids[@]}"; do wait "$pid" || status=1; done
((status == 0)) || exit 1

fuse
stair report "$OUT"
