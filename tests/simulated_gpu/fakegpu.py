"""A CUDA device on the CPU, beneath the real CuPy. FAKEGPU=run executes NVRTC's PTX; FAKEGPU=null only counts launches."""
import ctypes, fcntl, hashlib, importlib.abc, importlib.util, os, re, subprocess, sys, time, types
from ctypes import c_char_p, c_float, c_int, c_long, c_size_t, c_uint, c_void_p, py_object
from pathlib import Path

HERE = Path(__file__).parent
NULL = os.environ.get("FAKEGPU") == "null"
GPUS, MEMORY = int(os.environ.get("FAKEGPU_COUNT", 1)), int(float(os.environ.get("FAKEGPU_GB", 80)) * 2**30)
CC = int(os.environ.get("FAKEGPU_CC", 90))
lib = ctypes.PyDLL(str(HERE / "device.so"), ctypes.RTLD_GLOBAL)
lib.fake_malloc.restype, lib.fake_malloc.argtypes = c_size_t, [c_size_t]
c_int.in_dll(lib, "null_device").value, c_long.in_dll(lib, "limit").value = NULL, MEMORY
counter = lambda name: c_long.in_dll(lib, name)
keep, functions, calls = [], [], {"gemm": 0, "conv": 0, "plans": 0, "packs": 0, "flop": 0}
api = ctypes.pythonapi
api.PyCapsule_GetName.restype, api.PyCapsule_GetName.argtypes = c_char_p, [py_object]
api.PyCapsule_SetPointer.argtypes = [py_object, c_void_p]
C = {"PyObject *": py_object, "int": c_int, "unsigned int": c_uint, "float": c_float, "PY_LONG_LONG": c_long}


def patch(module, name, new):
    """Replace a function both for Python callers and for CuPy's other Cython modules, which are yet to be imported."""
    capsule = module.__pyx_capi__[name]
    result, arguments = re.fullmatch(r"(.*?)\((.*)\)", api.PyCapsule_GetName(capsule).decode()).groups()
    arguments = arguments.split(", ")
    count = arguments.index("int __pyx_skip_dispatch") if "int __pyx_skip_dispatch" in arguments else 0
    kind = ctypes.PYFUNCTYPE(C.get(result.strip(), c_size_t), *(C.get(a, c_size_t) for a in arguments[:count]))
    native = kind((f"f_{new}", lib)) if isinstance(new, str) else kind(new)
    keep.append(native)
    api.PyCapsule_SetPointer(capsule, ctypes.cast(native, c_void_p))
    setattr(module, name, native if isinstance(new, str) else new)


class Function(ctypes.Structure):
    _fields_ = [("launch", c_void_p), ("name", c_char_p), ("calls", c_long)]


def install_device():
    from cupy_backends.cuda.api import driver, runtime

    modules, events = [None], {}

    def get_function(module, name):
        function = Function(None, name.encode())
        if not NULL:
            import ptx2c
            source = ptx2c.translate(modules[module].decode().rstrip("\0"), name)
            built = HERE / "cache" / f"{name[:40]}-{hashlib.sha1(source.encode()).hexdigest()[:12]}.so"
            if not built.exists():
                new = f"{built}.{os.getpid()}"
                flags = "-O1 -w -march=native -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -shared -fPIC"
                subprocess.run(["gcc", *flags.split(), "-xc", "-", "-o", new, "-lm"], input=source, text=True, check=True)
                os.rename(new, built)
            function.launch = ctypes.cast(ctypes.CDLL(str(built)).launch, c_void_p)
        functions.append(function)
        return ctypes.addressof(function)

    def attribute(which, device):
        return {75: CC // 10, 76: CC % 10, 16: int(os.environ.get("FAKEGPU_SMS", 132)), 1: 1024, 10: 32}.get(which, 0)

    def malloc(n):
        return lib.fake_malloc(n) if n else 0

    for name, new in dict(
        getDevice="getDevice", setDevice="setDevice", getDeviceCount=lambda: GPUS, deviceGetAttribute=attribute,
        _ensure_context="nothing", malloc=malloc, free="free", hostAlloc=lambda n, _: malloc(n), freeHost="free",
        memcpy="memcpy", memcpyAsync="memcpy", memset="memset", memsetAsync="memset", streamIsCapturing="zero",
        hostRegister="nothing", hostUnregister="nothing", streamCreate="handle", streamCreateWithFlags="handle",
        streamCreateWithPriority="handle", streamDestroy="nothing", streamSynchronize="sync", deviceSynchronize="sync",
        eventSynchronize="sync", streamWaitEvent=lambda *a: None, eventCreate="handle", eventCreateWithFlags="handle",
        eventDestroy="nothing", eventRecord="nothing", eventQuery=lambda e: 0, streamQuery=lambda s: 0,
        eventElapsedTime=lambda a, b: 1 + hash((a, b)) % 100 / 200, pointerGetMemoryType="zero",
        driverGetVersion=lambda: 13050, runtimeGetVersion=lambda: int(os.environ.get('FAKEGPU_CUDA', 13050)), streamGetFlags=lambda s: 1,
        memGetInfo=lambda: (MEMORY - counter("in_use").value, MEMORY),
        getDeviceProperties=lambda i: {"name": b"Fake H100", "totalGlobalMem": MEMORY, "major": CC // 10, "minor": CC % 10},
    ).items():
        patch(runtime, name, new)
    for name, new in dict(
        launchKernel="launchKernel", moduleLoadData=lambda ptx: modules.append(ptx) or len(modules) - 1,
        moduleGetFunction=get_function, moduleUnload="nothing",
    ).items():
        patch(driver, name, new)

    from cupy_backends.cuda.libs import cublas  # only now: it takes the runtime's functions as it is imported

    def gemm(handle, ta, tb, m, n, k, alpha, a, at, lda, b, bt, ldb, beta, c, ct, ldc, compute=68, algo=-1):
        calls["gemm"] += 1
        calls["flop"] += 2 * m * n * k
        assert lda >= (k if ta else m) and ldb >= (n if tb else k) and ldc >= m and at == bt
        if NULL:
            return
        import numpy as np
        def matrix(pointer, type_, rows, columns, ld, transposed):
            rows, columns = (columns, rows) if transposed else (rows, columns)
            array = view(pointer, {0: "f4", 2: "f2"}[type_], (rows, columns), (1, ld))
            return array.T if transposed else array
        out, beta = matrix(c, ct, m, n, ldc, 0), c_float.from_address(beta).value
        product = c_float.from_address(alpha).value * np.matmul(matrix(a, at, m, k, lda, ta), matrix(b, bt, k, n, ldb, tb), dtype="f4")
        with np.errstate(all="ignore"):
            out[...] = product + beta * out if beta else product

    def strided(h, ta, tb, m, n, k, alpha, a, at, lda, sa, b, bt, ldb, sb, beta, c, ct, ldc, sc, count, *rest):
        size = {0: 4, 2: 2}
        for i in range(count):
            gemm(h, ta, tb, m, n, k, alpha, a + i * sa * size[at], at, lda, b + i * sb * size[bt], bt, ldb, beta, c + i * sc * size[ct], ct, ldc)

    for name, new in dict(create="handle", destroy="nothing", setStream="nothing", setPointerMode="nothing", getPointerMode="zero",
                          setMathMode="nothing", getMathMode="zero", gemmEx=gemm, sgemmEx=gemm, gemmStridedBatchedEx=strided).items():
        patch(cublas, name, new)


def view(pointer, dtype, shape, strides):
    import numpy as np
    size = np.dtype(dtype).itemsize
    length = size * (1 + sum((n - 1) * s for n, s in zip(shape, strides)))
    lib.fake_range(c_size_t(pointer), c_size_t(length), (c_size_t * 2)())
    return np.ndarray(shape, dtype, (ctypes.c_char * length).from_address(pointer), 0, [s * size for s in strides])


class Cudnn:
    """libcudnn: the real one for tensors, convolutions, operations and variant packs; the rest needs a GPU, and is faked."""

    def __init__(self, real):
        self.real, self.held, self.next = real, {}, 16

    def __getattr__(self, name):
        return getattr(self.real, name)

    def cudnnCreate(self, handle):
        handle._obj.value = 8
        return 0

    def cudnnSetStream(self, *_):
        return 0

    def cudnnBackendCreateDescriptor(self, kind, out):
        real = kind in (1, 10, 11, 12, 16, 17)
        calls["plans"] += kind == 5
        calls["packs"] += kind == 16
        if real:
            assert not self.real.cudnnBackendCreateDescriptor(kind, out)
        else:
            out._obj.value = self.next = self.next + 1
        self.held[out._obj.value] = {"kind": kind, "real": real}
        return 0

    def cudnnBackendDestroyDescriptor(self, d):
        return self.held.pop(d._as_parameter_.value)["real"] and self.real.cudnnBackendDestroyDescriptor(d)

    def cudnnBackendSetAttribute(self, d, name, type_, count, values):
        own = self.held[d._as_parameter_.value]
        own[name] = [self.held[v] for v in values] if type_ == 15 else list(values)
        return own["real"] and self.real.cudnnBackendSetAttribute(d, name, type_, count, values)

    def cudnnBackendFinalize(self, d):
        return self.held[d._as_parameter_.value]["real"] and self.real.cudnnBackendFinalize(d)

    def cudnnBackendGetAttribute(self, d, name, type_, most, count, values):
        own = self.held[d._as_parameter_.value]
        if own["real"]:
            return self.real.cudnnBackendGetAttribute(d, name, type_, most, count, values)
        count._obj.value = {202: 12, 300: 1, 402: 1}.get(name, 0)
        if name == 202:
            for config in values[:12]:
                self.held[config]["operation"] = own[201][0][801][0]
        if name == 402:
            values[0] = 4096
        return 0

    def cudnnBackendExecute(self, handle, plan, pack):
        calls["conv"] += 1
        if NULL and not os.environ.get("FAKEGPU_FLOP"):
            return 0
        import itertools, math, numpy as np
        op, pack = self.held[plan._as_parameter_.value][401][0]["operation"], self.held[pack._as_parameter_.value]
        conv, *tensors = (op[n][0] for n in {10: (702, 704, 703, 705), 12: (708, 710, 709, 711), 11: (714, 716, 715, 717)}[op["kind"]])
        calls["flop"] += 2 * math.prod(tensors[2][902]) * math.prod(tensors[1][902][1:])
        if NULL:
            return 0
        pointers = dict(zip(pack[1000], pack[1001]))
        given = [np.moveaxis(view(pointers[t[906][0]], {0: "f4", 2: "f2"}[t[901][0]], t[902], t[903]), 1, -1) for t in tensors]
        target = {10: 2, 12: 0, 11: 1}[op["kind"]]
        x, w, y = (np.zeros(a.shape, "f4") if i == target else a.astype("f4") for i, a in enumerate(given))
        pads, ic, groups = conv[105], w.shape[-1], x.shape[-1] // w.shape[-1]
        padded, oc = np.pad(x, [(0, 0), *((p, p) for p in pads), (0, 0)]), len(w) // groups
        with np.errstate(all="ignore"):
            for g, tap in itertools.product(range(groups), itertools.product(*map(range, w.shape[1:-1]))):
                xs = padded[(slice(None), *(slice(k, k + (n - 1) * s + 1, s) for k, n, s in zip(tap, y.shape[1:-1], conv[103])), slice(g * ic, g * ic + ic))]
                ws, ys = w[(slice(g * oc, g * oc + oc), *tap)], y[..., g * oc : g * oc + oc]
                if target == 2: ys += (xs.reshape(-1, ic) @ ws.T).reshape(ys.shape)
                elif target == 0: xs += (ys.reshape(-1, oc) @ ws).reshape(xs.shape)
                else: ws += ys.reshape(-1, oc).T @ xs.reshape(-1, ic)
            x = padded[(slice(None), *(slice(p, p + n) for p, n in zip(pads, x.shape[1:-1])))]
            given[target][...] = (x, w, y)[target]
        return 0


def fake_cudnn(module):
    import functools
    real = module.library
    module.library = functools.cache(lambda: Cudnn(real()))


def fake_nccl(module):
    """NCCL over MPI. The constants and the module are the real ones."""
    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            from mpi4py import MPI
            assert isinstance(commId, bytes) and len(commId) == 128
            self.world = MPI.COMM_WORLD
        def allReduce(self, send, receive, count, datatype, op, stream):
            assert datatype == module.NCCL_FLOAT32 and op == module.NCCL_SUM
            self.world.Allreduce(view(send, "f4", (count,), (1,)), view(receive, "f4", (count,), (1,))) if not NULL else None
        def bcast(self, buffer, count, datatype, root, stream):
            self.world.Bcast(view(buffer, "f4", (count,), (1,)), root) if not NULL else None
        def destroy(self):
            pass
    module.NcclCommunicator, module.get_unique_id = NcclCommunicator, lambda: bytes(128)


def no_pool(cupy):
    if os.environ.get('FAKEGPU_CUB'):  # CuPy's default, less the precompiled routines, which bypass this device
        cupy._core.set_reduction_accelerators(['cub'])
    if os.environ.get("FAKEGPU_EXACT"):  # each array is an allocation of its own, so the bounds check is exact
        cupy.cuda.set_allocator(None)


AFTER = {"stair_core.nn.gpu.cudnn": fake_cudnn, "cupy_backends.cuda.libs.nccl": fake_nccl, "cupy": no_pool,
         "stair_core.parallel.devices": lambda module: setattr(module, "has_driver", lambda: True)}


class Hook(importlib.abc.MetaPathFinder):
    started = False

    def find_spec(self, name, path, target=None):
        if name not in AFTER:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def exec_module(module):
            if name == "cupy" and not self.started:
                self.started = True
                install_device()
            run(module)
            AFTER[name](module)

        spec.loader.exec_module = exec_module
        return spec


os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="")
os.environ.setdefault("CUPY_CACHE_DIR", str(HERE / "cache"))
sys.meta_path.insert(0, Hook())
