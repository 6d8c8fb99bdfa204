#!/usr/bin/env bash
# Figure 6: the learning curves of the spatial and the temporal net.
source "$(dirname "$0")/common.sh"

reproduce --only figure6
