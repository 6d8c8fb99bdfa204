#!/usr/bin/env bash
# Table 6: the three families side by side.
source "$(dirname "$0")/common.sh"

train lrcn spatial temporal resnet3d-30
fuse
stair report "$OUT" --only table6
