#!/usr/bin/env bash
# Table 4: the two streams, and their two fusions.
source "$(dirname "$0")/common.sh"

reproduce --only table4
