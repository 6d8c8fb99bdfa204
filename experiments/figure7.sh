#!/usr/bin/env bash
# Figure 7: validation loss and accuracy of the 3D ResNet at 30 frames.
source "$(dirname "$0")/common.sh"

reproduce --only figure7
