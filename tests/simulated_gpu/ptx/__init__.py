"""PTX, as NVRTC writes it, to C. The result has one function, `launch(dimensions, arguments)`."""

from pathlib import Path

from tests.simulated_gpu.ptx.program import translate

# What a compiled kernel is cached under, beside its PTX.
VERSION = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.*")))

__all__ = ["VERSION", "translate"]
