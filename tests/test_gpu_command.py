"""`python -m benchmarks --gpu`."""

import subprocess
import sys

from tests.support.simulated import needs_simulator

# One row of each kind. The card has no room for the temporal net.
SHORTENED = """
import benchmarks.__main__, flow
from benchmarks import epochs, gpu
gpu.STEPS, epochs.CASES, flow.METHODS = ["temporal"], {"lrcn": None}, {"tvl1": None}
benchmarks.__main__.main()
"""


@needs_simulator
def test_it_prints_one_table_and_goes_on_past_a_part_that_fails(monkeypatch):
    monkeypatch.setenv("FAKEGPU", "null")
    monkeypatch.setenv("FAKEGPU_GB", "0.4")
    monkeypatch.setenv("FAKEGPU_COUNT", "1")
    options = "--gpu", "--tiny", "--only", "doctor", "steps", "epochs", "flow"
    result = subprocess.run([sys.executable, "-c", SHORTENED, *options], capture_output=True, text=True)
    title, _, _, _, *lines = result.stdout.splitlines()
    doctor, *steps, epoch, flow = (line.split("|")[2].strip() for line in lines)
    assert (result.returncode, doctor) == (1, "passed") and title.startswith("1 x Simulated"), result.stderr
    assert len(steps) == 2 and all(cell.startswith("FAILED: OutOfMemoryError") for cell in steps)
    assert float(epoch.replace(",", "")) > 0 and float(flow.replace(",", "")) > 0
