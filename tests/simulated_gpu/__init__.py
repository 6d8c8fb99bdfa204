"""Simulated GPUs beneath the real CuPy, NVRTC and cuDNN: `tests/simulated_gpu/run COMMAND`.

NVRTC's PTX is translated to C and run, with checks of bounds, alignment, ownership, grids and barriers. cuDNN itself
ranks its engines for the card and sizes their workspace. The arithmetic of those engines and of cuBLAS is NumPy's, and
NCCL is MPI. All work is done when it is queued, so nothing here shows races between streams, real engines, or speed.

FAKEGPU=null       compute nothing, and only count launches and memory. This is quick at full size
FAKEGPU_COUNT=1    the number of GPUs; CUDA_VISIBLE_DEVICES chooses among them
FAKEGPU_CC=90      the compute capability: 61 is a GTX 1080 Ti, 80 an A100, and 90 an H100
FAKEGPU_GB=80      the memory of each, in GiB
FAKEGPU_SMS        the number of multiprocessors, if not the card's
FAKEGPU_CUDA       the version that the wheels report; by default 13050, or 12090 for a card that needs it
FAKEGPU_EXACT=1    turn the memory pool off, so that each array's own bounds are checked
FAKEGPU_CUB=1      let CuPy reduce with CUB's kernels, as it does on a real GPU; they are slow to compile
FAKEGPU_REPORT     a folder, in which each process that used CuPy leaves its counts as PID.json
FAKEGPU_CACHE      the folder for compiled kernels
"""
