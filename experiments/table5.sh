#!/usr/bin/env bash
# Table 5: the 3D ResNet at 16, 30 and 60 frames.
source "$(dirname "$0")/common.sh"

reproduce --only table5
