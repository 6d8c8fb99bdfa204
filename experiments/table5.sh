#!/usr/bin/env bash
# Table 5: the 3D ResNet at 16, 30 and 60 frames.
source "$(dirname "$0")/common.sh"

train resnet3d-16 resnet3d-30 resnet3d-60
stair report "$OUT" --only table5
