"""The real cuDNN, given a description of the card in place of a handle to it. Only running a plan is simulated."""

import json
import math
from ctypes import byref, c_void_p

import numpy as np

from stair_core.nn.gpu.cudnn import ATTRIBUTES, Constant, Kind, Type
from tests.simulated_gpu import device, machine
from tests.simulated_gpu.convolution import convolve

NAMES = {number: name for name, (number, _) in ATTRIBUTES.items()}
# From cudnn_graph.h: what the product itself has no use for.
DEVICEPROP_DESCRIPTOR, DEVICEPROP_JSON, TYPE_CHAR, NOTE_TENSOR_CORE = 38, 2702, 24, 0
DEVICEPROP_OF = {Kind.ENGINEHEUR: 204, Kind.EXECUTION_PLAN: 407}

# For each operation: the prefix of its attributes, which tensor it computes, and the names of x, w and y.
OPERATIONS = {
    Kind.OPERATION_CONVOLUTION_FORWARD: ("OPERATION_CONVOLUTION_FORWARD_", "y", ("X", "W", "Y")),
    Kind.OPERATION_CONVOLUTION_BACKWARD_DATA: ("OPERATION_CONVOLUTION_BWD_DATA_", "x", ("DX", "W", "DY")),
    Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER: ("OPERATION_CONVOLUTION_BWD_FILTER_", "w", ("X", "DW", "DY")),
}
DTYPES = {Constant.DATA_FLOAT: "float32", Constant.DATA_HALF: "float16"}

CARD = {
    "deviceName": f"NVIDIA {machine.MODEL.name}",
    "deviceVer": 10 * machine.CAPABILITY,
    "totalGlobalMem": machine.MEMORY,
    "multiProcessorCount": machine.PROCESSORS,
    "maxSharedMemoryPerBlockOptin": machine.MODEL.shared_memory,
    "l2CacheSize": machine.MODEL.l2_cache,
    # The rest is an H100's.
    "maxSharedMemoryPerBlock": 49152,
    "reservedSharedMemoryPerBlock": 1024,
    "maxRegistersPerSM": 65536,
    "regsPerBlock": 65536,
    "maxCtasPerSM": 32,
    "maxThreadsPerSM": 2048,
    "maxThreadsPerBlock": 1024,
    "warpSize": 32,
    "maxGridSize": [2**31 - 1, 65535, 65535],
    "maxBlockSize": [1024, 1024, 64],
    "supportCoopLaunch": 1,
    "smClockRateKHz": 1980000,
    "memClockRateKHz": 2619000,
    "memoryBusWidth": 5120,
    "driverVer": 13000,
    **dict.fromkeys(
        ("smCountOrigin", "oversizedSharedMemoryPerBlock", "pciDeviceId", "isTccDriver", "cudaDeviceId"), 0
    ),
}


class Cudnn:
    """Stands in for the library. It notes each descriptor's attributes by name, as they are set or read."""

    def __init__(self, real):
        self.real, self.notes, self.card = real, {}, c_void_p()
        text = json.dumps(CARD).encode()
        assert not real.cudnnBackendCreateDescriptor(DEVICEPROP_DESCRIPTOR, byref(self.card))
        assert not real.cudnnBackendSetAttribute(self.card, DEVICEPROP_JSON, TYPE_CHAR, len(text) + 1, text)
        assert not real.cudnnBackendFinalize(self.card)

    def __getattr__(self, name):
        return getattr(self.real, name)

    def _of(self, descriptor):
        return self.notes[descriptor._as_parameter_.value]

    def cudnnCreate(self, handle):
        handle._obj.value = device.native.cuda_handle()
        return 0

    def cudnnSetStream(self, handle, stream):
        return 0

    def cudnnBackendCreateDescriptor(self, kind, descriptor):
        status = self.real.cudnnBackendCreateDescriptor(kind, descriptor)
        self.notes[descriptor._obj.value] = {"kind": kind}
        device.counts["plans"] += kind == Kind.EXECUTION_PLAN
        if kind in DEVICEPROP_OF:
            card = DEVICEPROP_OF[kind], Type.BACKEND_DESCRIPTOR, 1, byref(self.card)
            return status or self.real.cudnnBackendSetAttribute(descriptor._obj, *card)
        return status

    def cudnnBackendSetAttribute(self, descriptor, number, type_, count, values):
        self._note(descriptor, number, type_, values)
        if type_ == Type.HANDLE:
            return 0
        return self.real.cudnnBackendSetAttribute(descriptor, number, type_, count, values)

    def cudnnBackendGetAttribute(self, descriptor, number, type_, most, count, values):
        status = self.real.cudnnBackendGetAttribute(descriptor, number, type_, most, count, values)
        found = self._note(descriptor, number, type_, values[: count._obj.value])
        if NAMES[number] == "ENGINEHEUR_RESULTS":
            (operation,) = self._of(descriptor)["ENGINEHEUR_OPERATION_GRAPH"][0]["OPERATIONGRAPH_OPS"]
            for rank, config in enumerate(found):
                config.update(operation=operation, rank=rank)
        return status

    def _note(self, descriptor, number, type_, values):
        noted = [self.notes[value] if type_ == Type.BACKEND_DESCRIPTOR else value for value in values]
        self._of(descriptor)[NAMES[number]] = noted
        return noted

    def cudnnBackendExecute(self, handle, plan, pack):
        plan, pack = self._of(plan), self._of(pack)
        (config,), (workspace,) = plan["EXECUTION_PLAN_ENGINE_CONFIG"], plan["EXECUTION_PLAN_WORKSPACE_SIZE"]
        if workspace:
            device.check_access(pack["VARIANT_PACK_WORKSPACE"][0], workspace)
        prefix, result, names = OPERATIONS[config["operation"]["kind"]]
        window, *described = (config["operation"][prefix + name][0] for name in ("CONV_DESC", *names))
        tensors = {name: _tensor(tensor, pack) for name, tensor in zip("xwy", described, strict=True)}
        device.counts["library milliseconds"] += _milliseconds(config, tensors["w"], tensors["y"])
        if machine.COMPUTES:
            with np.errstate(all="ignore"):
                strides, pads = window["CONVOLUTION_FILTER_STRIDES"], window["CONVOLUTION_PRE_PADDINGS"]
                tensors[result][...] = convolve(result, tensors, strides, pads)
        return 0


def _tensor(described, pack):
    pointer = pack["VARIANT_PACK_DATA_POINTERS"][pack["VARIANT_PACK_UNIQUE_IDS"].index(*described["TENSOR_UNIQUE_ID"])]
    dtype = DTYPES[described["TENSOR_DATA_TYPE"][0]]
    array = device.array_at(pointer, dtype, described["TENSOR_DIMENSIONS"], described["TENSOR_STRIDES"])
    return np.moveaxis(array, 1, -1)


def _milliseconds(config, w, y):
    """Tensor cores take 32 channels at a time, at eight times 10 TFLOP/s. Otherwise cuDNN's ranking is right."""
    channels = w.shape[-1]
    if NOTE_TENSOR_CORE in config["ENGINECFG_ENGINE"][0]["ENGINE_NUMERICAL_NOTE"]:
        channels = math.ceil(channels / 32) * 32 / 8
    return 2 * y.size * math.prod(w.shape[1:-1]) * channels / 1e10 * (1 + config["rank"] / 10)
