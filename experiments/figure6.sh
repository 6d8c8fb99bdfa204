#!/usr/bin/env bash
# Figure 6: the learning curves of the spatial and the temporal net.
source "$(dirname "$0")/common.sh"

train spatial temporal
stair report "$OUT" --only figure6
