#!/usr/bin/env bash
# Installs the project, draws a small set of videos, and runs the whole paper on it.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
command -v stair >/dev/null || set_up "${GPUS:+$(gpu_extras)}"

stair demo --out "${OUT:-runs/demo}" --gpus "${GPUS:-none}"
