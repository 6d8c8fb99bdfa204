"""A run's log as a TensorBoard event file: protocol buffers (TensorBoard's event.proto) in TFRecord frames."""

import struct
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import google_crc32c

from stair_core.files import write_file

NAME = "events.out.tfevents.{}.stair"
AXES = ("epoch", "iteration", "elapsed_time")  # the log's entries that are no curves


class Events:
    """Starts a file with the epochs in `log`, in place of that of an earlier start, which may have had more.

    A TensorBoard that is watching reads each file once, from the top down. So the file has a new name, and only grows.
    """

    def __init__(self, folder: Path, log: Sequence[Mapping[str, float]]) -> None:
        now = time.time()
        self.path = folder / NAME.format(f"{now:.6f}")
        self.origin = now - (log[-1]["elapsed_time"] if log else 0)  # so that pauses do not count as training time
        for earlier in folder.glob(NAME.format("*")):
            if earlier.stat().st_size:
                write_file(earlier, b"")  # TensorBoard's Python reader never gets past a file that has vanished
        version = _event(self.origin, 0, _field(3, b"brain.Event:2"))
        restart = _event(self.origin, 0, _field(7, b"\x08\x01"))  # SessionLog.START: forget all earlier points
        write_file(self.path, b"".join([version, restart, *map(self._scalars, log)]))

    def add(self, entry: Mapping[str, float]) -> None:
        with self.path.open("ab") as file:
            file.write(self._scalars(entry))

    def _scalars(self, entry: Mapping[str, float]) -> bytes:
        values = (
            _field(1, _field(1, tag.encode()) + struct.pack("<Bf", 0x15, value))  # Summary.Value: tag, simple_value
            for tag, value in entry.items()
            if tag not in AXES
        )
        return _event(self.origin + entry["elapsed_time"], int(entry["epoch"]), _field(5, b"".join(values)))


def _event(wall_time: float, step: int, content: bytes) -> bytes:
    event = struct.pack("<BdB", 0x09, wall_time, 0x10) + _varint(step) + content
    return _checked(struct.pack("<Q", len(event))) + _checked(event)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _checked(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
