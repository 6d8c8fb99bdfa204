#!/usr/bin/env bash
# Every figure and table. stair/training/experiments.py lists the runs.
source "$(dirname "$0")/common.sh"

reproduce
