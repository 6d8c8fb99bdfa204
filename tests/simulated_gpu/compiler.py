"""C to a shared library, kept from one run to the next."""

import hashlib
import os
import subprocess
import threading

from tests.simulated_gpu import machine

# Integers wrap and nothing is fused unless the PTX says so.
FLAGS = "-O1 -w -march=native -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -shared -fPIC"


def build(name, key, write_source, *flags):
    """The library's path. `write_source` is called only if none has been built for `key`."""
    library = machine.CACHE / f"{name[:40]}-{hashlib.sha256(key).hexdigest()[:16]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        command = ["gcc", *FLAGS.split(), *flags, "-xc", "-", "-o", partial, "-lm"]
        subprocess.run(command, input=write_source(), text=True, check=True)
        partial.replace(library)
    return str(library)
