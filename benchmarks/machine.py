"""Naming the processor that a table was measured on."""

import platform
import re
from pathlib import Path

from llvmlite import binding


def processor() -> str:
    """Such as "AMD EPYC (znver4)". A virtual machine often hides the model, so LLVM's name for its design follows."""
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()} ({binding.get_host_cpu_name()})"
