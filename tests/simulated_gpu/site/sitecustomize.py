"""`run` puts this folder on PYTHONPATH, so every Python process that the command starts imports this file first."""

import os
import sys
from pathlib import Path

if os.environ.get("FAKEGPU"):
    sys.path.append(str(Path(__file__).parents[3]))
    from tests.simulated_gpu import hooks

    hooks.install()
