"""Regenerate the speed figures of docs/benchmarks.md. With --gpu: run every GPU check, then every GPU benchmark."""

import argparse
import subprocess
import sys

CPU = ("steps", "epochs", "loader", "flow", "flow --only long", "predict", "scale", "commands")
GPU_CHECKS = ("stair doctor", "pytest -m gpu --numprocesses 8")
GPU = ("steps --gpu", "epochs --gpu", "flow --gpu")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu
    failed = []
    for module in (*(GPU_CHECKS if gpu else ()), *(f"benchmarks.{name}" for name in (GPU if gpu else CPU))):
        print(f"\n## python -m {module}\n", flush=True)
        if subprocess.call([sys.executable, "-m", *module.split()]):
            failed.append(module)
    sys.exit(f"failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
