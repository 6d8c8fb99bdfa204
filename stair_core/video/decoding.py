"""From a file to FFmpeg's frames and a player's times, with the checks that the file is a video and is whole."""

import itertools
import math
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from stair_core.errors import StairError
from stair_core.parallel.devices import cpu_count
from stair_core.parallel.pool import check_stop
from stair_core.streams import MAX_SIDE, Span
from stair_core.video import timing
from stair_core.video.errors import REPLACE, VideoError, check_size
from stair_core.video.packets import LIMITS, LONGEST_PAUSE, Packets, open_container
from stair_core.video.pictures import ColourError

Timed = tuple[av.VideoFrame, float]

ALWAYS = (-math.inf, math.inf)
SAMPLED_PACKETS = 32  # for the frame rate
FAST_ENOUGH = 20  # frames/s; a video that opens slower is searched for a faster stretch
AVI_DELAY = 8  # frames by which a key frame may be shown after its place in an AVI file
LONGEST_HELD = 1000  # packets that wait while the key frame before a span is looked for
THREADED_PIXELS = 640 * 480  # below this, threads cost more than they save


@contextmanager
def open_file(path: Path) -> Iterator["Decoder"]:
    """Whatever goes wrong within the block is this video's fault, unless memory ran out."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise VideoError(f"{path} is not a regular file. Name a video file.")
        if not status.st_size:
            raise VideoError(f"{path} is empty. {REPLACE}")
        with open_container(path) as container:
            yield Decoder(path, container)
    except ColourError as error:
        raise VideoError(f"{path} {error}") from None
    except (OSError, av.error.MemoryError) as error:  # a damaged file may have FFmpeg ask for gigabytes
        raise VideoError(f"{path} cannot be read: {error.strerror}.") from error
    except (MemoryError, StairError):
        raise
    except Exception as error:
        cause = error.strerror if isinstance(error, av.FFmpegError) else repr(error)
        raise VideoError(f"{path} is not a video, or is cut off or damaged: {cause}. {REPLACE}") from error


class Decoder:
    """One pass over a file's frames."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path, self.packets = path, Packets(path, container)
        self.seconds, stream = self.packets.seconds, self.packets.stream
        if (codec := stream.codec_context) is None:
            raise VideoError(f"{path} uses a codec that PyAV cannot decode. Convert it to H.264.")
        check_size(path, codec.height, codec.width)
        codec.options = dict(LIMITS)
        codec.thread_type = "AUTO"
        codec.thread_count = min(cpu_count(), 4) if codec.height * codec.width > THREADED_PIXELS else 1
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        rest = iter(self.packets)
        first = list(itertools.islice(rest, SAMPLED_PACKETS))
        self._coming: Iterator[av.Packet] = itertools.chain(first, rest)
        shown = (self.packets.stamp(packet) for packet in first if not packet.is_discard)
        self._first_stamp = min((stamp for stamp in shown if stamp is not None), default=0)
        self.opening = sorted({stamp for stamp in map(self.packets.stamp, first) if stamp is not None})
        self.stated_rates = float(stream.guessed_rate or 0), float(stream.average_rate or 0)
        self.fps = self._frame_rate()

    def _frame_rate(self) -> float:
        """The opening's, unless a later stretch is much faster, as in a recording that idles at first."""
        (guessed, average), tick = self.stated_rates, self.packets.tick
        if len(self.opening) < 3 or not tick:
            return (0 if self.packets.is_bare else average) or guessed or 25.0  # FFmpeg gives bare streams 25
        measured = timing.median_rate(self.opening, tick)
        stated = timing.borne_out(self.stated_rates, measured)
        fps, in_doubt = stated or measured, not stated and average > measured
        if fps >= FAST_ENOUGH and not in_doubt:
            return fps
        stamps = self.packets.stamps()
        if in_doubt and len(stamps) > 1:
            mean = timing.mean_rate(stamps, tick)
            fps = timing.borne_out([average], mean) or float(f"{mean:.4g}")
        faster = timing.faster_stretch(stamps, tick, fps)
        return fps if faster is None else timing.borne_out(self.stated_rates, faster) or faster

    def frames(self, rate: float | None = None, span: Span | None = None) -> Iterator[Timed]:
        """Each frame once, or `rate` frames a second, with a player's time. A span's may have others around them.

        Raises VideoError at the end if some are lost.
        """
        if span is None:
            decoded = self._decode(self._coming, rate)
            first = next(decoded)
            yield from self._paced(itertools.chain([first], decoded), first[1], rate)
            return
        with open_file(self.path) as other:
            _, origin = next(other._decode(other._coming))
            start, end = (time - self._start(origin) for time in span)  # after the first frame
            sought = None
            if start > 1 and not (self.packets.may_jump or self.packets.is_bare):
                # A second early, since files are indexed by the order of decoding.
                sought = other.packets.seek(self._first_stamp + round((start - 1) / self.packets.tick))
            decoder = other if sought else self
            elapsed, packets = self._from_key_frame(sought or self._coming, start)
            decoded = decoder._decode(packets, rate, origin + elapsed, (origin + start, origin + end))
            yield from self._paced(decoded, origin, rate)

    def _start(self, origin: float) -> float:
        """When a player shows the first frame, which the file puts at `origin`: after 0 if the sound begins sooner."""
        began = self.packets.container.start_time
        start = 0.0 if began is None or self.packets.is_avi else round(origin - began / av.time_base, 5)
        return start if 0 < start < (self.seconds or LONGEST_PAUSE) else 0.0

    def _from_key_frame(self, packets: Iterator[av.Packet], seconds: float) -> tuple[float, Iterator[av.Packet]]:
        """The packets from the last key frame within `seconds` of the first frame, and that key frame's time."""
        held: list[av.Packet] = []
        elapsed, lead = 0.0, AVI_DELAY / self.fps if self.packets.is_avi else 0
        for index, packet in enumerate(packets):
            check_stop()
            time = self._elapsed(index, packet)
            if packet.is_keyframe and time <= seconds - lead:
                held, elapsed = [], time
            held.append(packet)
            if time > seconds or len(held) > LONGEST_HELD:
                break
        return elapsed, itertools.chain(held, packets)

    def _paced(self, decoded: Iterator[Timed], origin: float, rate: float | None) -> Iterator[Timed]:
        """On a player's clock. At a rate, a span's frames fall on the same ticks as the whole video's."""
        start, (frame, time) = self._start(origin), next(decoded)
        if rate is None:
            return ((frame, start + time - origin) for frame, time in itertools.chain([(frame, time)], decoded))
        skipped = round((time - origin) * rate)
        decoded = itertools.chain([(frame, origin + skipped / rate)], decoded)
        frames = timing.resample(decoded, self.fps, rate, self._longest_pause)
        return ((frame, start + index / rate) for index, frame in enumerate(frames, skipped))

    @property
    def _longest_pause(self) -> float:
        """A step past the whole stated duration is no pause, but a wrong timestamp."""
        return math.inf if self.packets.may_jump or not self.seconds else max(self.seconds, timing.NEW_CLOCK)

    def _decode(
        self, packets: Iterable[av.Packet], rate: float | None = None, time: float = 0.0, span: Span = ALWAYS
    ) -> Iterator[Timed]:
        """Frames in the decoder's order, with the file's times. Some that `resample` would drop are left out."""
        codec, tick, rate = self.packets.stream.codec_context, self.packets.tick, rate or self.fps
        count = faults = 0
        started = False  # a recording may begin between key frames
        time, end = time - 1 / self.fps, None
        for packet in itertools.chain(packets, [None]):
            check_stop()
            if packet is not None:
                count += 1
                started |= packet.is_keyframe
                # At 60 frames/s, a phone's every other frame is one that no other refers to.
                codec.skip_frame = "NONREF" if self._will_be_dropped(packet, rate) else "DEFAULT"
            try:
                decoded = codec.decode(packet)
            except MemoryError:
                raise
            except av.FFmpegError:
                faults += started and (end is not None or span is ALWAYS)
                continue
            for frame in decoded:
                stamp, previous = self.packets.stamp(frame), time
                time = time + 1 / self.fps if stamp is None else stamp * tick
                if end is not None and LONGEST_PAUSE < time - previous <= self._longest_pause:
                    raise VideoError(f"{self.path} pauses for over the limit of an hour. Cut it at the pause.")
                end = max(end or 0, time + max(frame.duration * tick, 1 / rate))
                faults += frame.is_corrupt
                yield frame, time
            if time > span[1] + 1 / rate:
                break
        else:
            self._check_end(end)
        # A player hides a glitch or a torn last frame, and so do we.
        lost = self.packets.damage.lost(self.fps, span)
        if faults or codec.name in ("h264", "hevc"):  # older codecs are stuffed with zeros
            lost += self.packets.damage.zeroed(count)
        if faults + lost > 2 + count // 50:
            cause = f"{faults + lost} of {count + lost} frames are missing or have errors"
            raise VideoError(f"{self.path} is cut off or damaged: {cause}. {REPLACE}")

    def _check_end(self, end: float | None) -> None:
        if end is None:
            cause = f"it is cut off, damaged, or over the limit of {MAX_SIDE}x{MAX_SIDE} pixels"
            raise VideoError(f"{self.path} has no frame that decodes: {cause}. {REPLACE}")
        if self.packets.is_cut_off(end, self.fps):
            stated = f" of {self.seconds:.1f} s" if self.seconds else ""
            raise VideoError(f"{self.path} is cut off or damaged: only {end:.1f} s{stated} decode. {REPLACE}")

    def _will_be_dropped(self, packet: av.Packet, rate: float) -> bool:
        tick = self.packets.tick
        if self.packets.is_avi or packet.pts is None or (packet.duration or 0) * tick > 1.5 / self.fps:
            return False
        return timing.is_between_samples((packet.pts - self._first_stamp) * tick, self.fps, rate)

    def skip_deblocking(self) -> None:
        """Before the first frame. Blocks then show, but not in a thumbnail of a large picture."""
        codec = self.packets.stream.codec_context
        if codec.height * codec.width > THREADED_PIXELS:
            codec.options = {**LIMITS, "skip_loop_filter": "all"}

    def lasts_over(self, seconds: float) -> bool:
        """By the packets' times alone."""
        return any(self._elapsed(index, packet) > seconds for index, packet in enumerate(self._coming))

    def _elapsed(self, index: int, packet: av.Packet) -> float:
        stamp = self.packets.stamp(packet)
        return index / self.fps if stamp is None else (stamp - self._first_stamp) * self.packets.tick
