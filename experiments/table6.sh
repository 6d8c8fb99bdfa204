#!/usr/bin/env bash
# Table 6: the three families side by side.
source "$(dirname "$0")/common.sh"

reproduce --only table6
