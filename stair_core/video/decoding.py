"""From a file to FFmpeg's frames and their times, with the checks that the file is a video and is whole."""

import itertools
import stat
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from stair_core.errors import StairError
from stair_core.parallel.devices import cpu_count
from stair_core.streams import MAX_SIDE
from stair_core.video.timing import is_between_samples, resample

REPLACE = "Download or copy it again, or remove it."
SAMPLED_PACKETS = 32  # for the frame rate
ABSURD_SECONDS = 7 * 24 * 3600  # writers that cannot seek leave a huge number in the header
THREADED_PIXELS = 640 * 480  # below this, threads cost more than they save
# Without this limit, a few forged bytes make FFmpeg allocate gigabytes.
_LIMITS = {"max_pixels": str(MAX_SIDE * MAX_SIDE)}


class VideoError(StairError):
    """A video that cannot be read."""

    @property
    def lasting(self) -> bool:
        """Whether the file's content is at fault, and not the system or the size that was asked for."""
        return not isinstance(self, FrameSizeError) and not isinstance(self.__cause__, OSError)


class FrameSizeError(VideoError):
    """Frames over the size limit."""


@contextmanager
def open_video(path: Path) -> Iterator["Decoder"]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise VideoError(f"{path} is not a regular file. Name a video file.")
        if not status.st_size:
            raise VideoError(f"{path} is empty. {REPLACE}")
        with _open(path) as container:
            yield Decoder(path, container)
    except MemoryError:
        raise
    except OSError as error:
        raise VideoError(f"{path} cannot be read: {error.strerror}.") from error
    except av.FFmpegError as error:
        raise VideoError(f"{path} is not a video, or is cut off or damaged: {error.strerror}. {REPLACE}") from error


def _open(path: Path, **options: str) -> InputContainer:
    # Without `file:`, FFmpeg takes what precedes a colon in the name for a protocol.
    return av.open(f"file:{path.absolute()}", options=_LIMITS | options, metadata_errors="replace")


class Decoder:
    """The main video stream of an open file."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path, self._container = path, container
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            content = "only sound" if container.streams.audio else "no pictures"
            raise VideoError(f"{path} has no video stream: it holds {content}. Remove it.")
        best = container.streams.best("video")
        self.stream = next((stream for stream in streams if stream is best), streams[0])
        self._configure()
        # AVI stores decoding times only. The presentation times that FFmpeg makes up for it are out of order.
        self._is_avi = container.format.name == "avi"
        self._tick = float(self.stream.time_base or 0)
        self._others_end = 0.0
        packets = self._demux()
        first = list(itertools.islice(packets, SAMPLED_PACKETS))
        self._packets = itertools.chain(first, packets)
        self._first_pts = min((p.pts for p in first if p.pts is not None and not p.is_discard), default=0)
        self.fps = self._frame_rate(first)
        self.seconds = self._stated_seconds()

    def _configure(self) -> None:
        codec = self.stream.codec_context
        if codec is None:
            raise VideoError(f"{self.path} uses a codec that PyAV cannot decode. Convert it to H.264.")
        self.check_size(codec.height, codec.width)
        codec.options = dict(_LIMITS)
        codec.thread_type = "AUTO"
        codec.thread_count = min(cpu_count(), 4) if codec.height * codec.width > THREADED_PIXELS else 1

    def check_size(self, height: int, width: int) -> None:
        if max(height, width) > MAX_SIDE:
            raise FrameSizeError(
                f"{self.path} gives frames of {width}x{height}, over the limit of {MAX_SIDE} pixels a side. "
                "Crop it or scale it down."
            )

    def _demux(self) -> Iterator[av.Packet]:
        """The stream's packets. Other streams count too, since a container states the length of its longest."""
        for packet in self._container.demux():
            if packet.stream_index == self.stream.index:
                if packet.size:
                    yield packet
            elif packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._others_end = max(self._others_end, end)

    def _frame_rate(self, packets: list[av.Packet]) -> float:
        """A stated rate that the timestamps bear out. Headers also state field rates and mere clock rates."""
        guessed, average = float(self.stream.guessed_rate or 0), float(self.stream.average_rate or 0)
        stamps = sorted({stamp for packet in packets if (stamp := self._stamp(packet)) is not None})
        if len(stamps) < 3 or not self._tick:
            return average or guessed or 25.0
        measured = 1 / (statistics.median(b - a for a, b in itertools.pairwise(stamps)) * self._tick)
        return next((rate for rate in (guessed, average) if abs(rate / measured - 1) < 0.1), max(measured, average))

    def _stamp(self, item: av.Packet | av.VideoFrame) -> int | None:
        return item.dts if self._is_avi else item.pts

    def _stated_seconds(self) -> float | None:
        # FFmpeg shortens a cut AVI's duration to fit the file, but leaves its frame count.
        seconds = self.stream.frames * self._tick if self._is_avi else (self._container.duration or 0) / av.time_base
        return seconds if 0 < seconds < ABSURD_SECONDS else None

    def frames(self, rate: float | None = None) -> Iterator[av.VideoFrame]:
        """Each frame once, or `rate` frames a second. Raises VideoError at the end if some are lost."""
        if rate is None:
            return (frame for frame, _ in self._decode(self.fps))
        return resample(self._decode(rate), self.fps, rate)

    def _decode(self, rate: float) -> Iterator[tuple[av.VideoFrame, float]]:
        """Frames in the decoder's order, with times in seconds. Some that `resample` would drop are left out."""
        codec = self.stream.codec_context
        packets = faults = 0
        started = False  # a recording may begin between key frames
        time, end = -1 / self.fps, None
        for packet in itertools.chain(self._packets, [None]):
            if packet is not None:
                packets += 1
                started |= packet.is_keyframe
                # At 60 frames/s, a phone's every other frame is one that no other refers to.
                codec.skip_frame = "NONREF" if self._will_be_dropped(packet, rate) else "DEFAULT"
            try:
                decoded = codec.decode(packet)
            except MemoryError:
                raise
            except av.FFmpegError:
                faults += started
                continue
            for frame in decoded:
                stamp = self._stamp(frame)
                time = time + 1 / self.fps if stamp is None else stamp * self._tick
                end = max(end or 0, time + max(frame.duration * self._tick, 1 / rate))
                faults += frame.is_corrupt
                yield frame, time
        if end is None:
            cause = f"it is cut off, damaged, or over the limit of {MAX_SIDE}x{MAX_SIDE} pixels"
            raise VideoError(f"{self.path} has no frame that decodes: {cause}. {REPLACE}")
        if self._is_cut_off(packets, end):
            stated = f" of {self.seconds:.1f} s" if self.seconds else ""
            raise VideoError(f"{self.path} is cut off: only {end:.1f} s{stated} decode. {REPLACE}")
        # A player hides a glitch or a torn last frame, and so do we.
        if faults > 2 + packets // 50:
            raise VideoError(f"{self.path} is cut off or damaged: {faults} of {packets} frames have errors. {REPLACE}")

    def _will_be_dropped(self, packet: av.Packet, rate: float) -> bool:
        if self._is_avi or packet.pts is None or (packet.duration or 0) * self._tick > 1.5 / self.fps:
            return False
        return is_between_samples((packet.pts - self._first_pts) * self._tick, self.fps, rate)

    def _is_cut_off(self, packets: int, end: float) -> bool:
        if packets < len(self.stream.index_entries) - 1:
            return True
        # MPEG streams state no length: FFmpeg estimates one, from timestamps that may jump.
        estimated = av.format.Flags.ts_discont.value | av.format.Flags.no_timestamps.value
        if self.seconds is None or self._container.format.flags & estimated:  # type: ignore[operator]
            return False
        if max(end, self._others_end) >= 0.99 * self.seconds - 2 / self.fps:
            return False
        # The header is wrong if the file's own index ends here too. FFmpeg indexes what it reads, so read just one.
        with _open(self.path, probesize="32") as container:
            return packets < 2 or all(len(stream.index_entries) != packets for stream in container.streams.video)
