#!/usr/bin/env bash
# Table 3: the classes that other datasets share with STAIR Actions. It needs no data.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
command -v stair >/dev/null || set_up ""

exec stair report . --only table3 --out "${OUT:-runs}/report"
