"""Regenerate the speed figures of docs/benchmarks.md. With --gpu: check and time this machine's GPU."""

import argparse
import subprocess
import sys

CPU = (
    "steps",
    "epochs",
    "loader",
    "flow",
    "flow --only long",
    "predict --parts speed zero-shot memory",
    "watch",
    "detr_siglip",
    "annotate",
    "svm",
    "scale",
    "commands",
)


def main() -> None:
    if "--gpu" in sys.argv:
        from benchmarks import gpu

        return gpu.main([argument for argument in sys.argv[1:] if argument != "--gpu"])
    argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__).parse_args()
    failed = []
    for module in (f"benchmarks.{name}" for name in CPU):
        print(f"\n## python -m {module}\n", flush=True)
        if subprocess.call([sys.executable, "-m", *module.split()]):
            failed.append(module)
    sys.exit(f"failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
