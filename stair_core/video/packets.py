"""A file's packets on one unbroken clock, and whether they reach its end."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from stair_core.streams import MAX_SIDE
from stair_core.video.damage import Damage, read_bytes
from stair_core.video.errors import VideoError
from stair_core.video.timing import LONGEST_REORDERING, NEW_CLOCK

ABSURD_SECONDS = 7 * 24 * 3600  # writers that cannot seek leave a huge number in the header
LONGEST_PAUSE = 3600  # seconds
# Without this limit, a few forged bytes make FFmpeg allocate gigabytes.
LIMITS = {"max_pixels": str(MAX_SIDE * MAX_SIDE)}

# Whatever its name, a playlist would have FFmpeg open other files, and any text would be drawn as a video.
_NO_VIDEOS = {"concat", "dash", "hls", "imf", "lavfi", "sdp", "tty", "vobsub", "webm_dash_manifest"}
_FORMATS = ",".join(av.formats_available - _NO_VIDEOS)
_SEGMENT = b"\x18\x53\x80\x67\x01"  # Matroska's outermost element; seven bytes of its length follow


def open_container(path: Path, **options: str) -> InputContainer:
    # Without `file:`, FFmpeg takes what precedes a colon in the name for a protocol.
    options |= LIMITS | {"format_whitelist": _FORMATS}
    return av.open(f"file:{path.absolute()}", options=options, metadata_errors="replace")


class Packets:
    """The main video stream of an open file."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path, self.container = path, container
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            content = "only sound" if container.streams.audio else "no pictures"
            raise VideoError(f"{path} has no video stream: it holds {content}. Remove it.")
        best = container.streams.best("video")
        self.stream = next((stream for stream in streams if stream is best), streams[0])
        self.tick = float(self.stream.time_base or 0)
        flags = av.format.Flags(container.format.flags)
        self.is_bare = av.format.Flags.no_timestamps in flags  # a stream with no container
        self.may_jump = av.format.Flags.ts_discont in flags  # MPEG's streams, which may be joined end to end
        self.is_avi = container.format.name == "avi"
        self.is_indexed = self.is_avi or "mp4" in container.format.name  # each packet has an entry
        # FFmpeg shortens a cut AVI's duration to fit the file, but leaves its frame count.
        seconds = self.stream.frames * self.tick if self.is_avi else (container.duration or 0) / av.time_base
        self.seconds = seconds if 0 < seconds < ABSURD_SECONDS else None
        self.count = 0
        self.damage = Damage(path, container.format.name, self.is_indexed, self.is_bare)
        self.shift = 0  # ticks that are added to timestamps, to hide the restarts of the clock so far
        self._others_end = 0.0

    def stamp(self, item: av.Packet | av.VideoFrame) -> int | None:
        # AVI stores decoding times only. The presentation times that FFmpeg makes up for it are out of order.
        return item.dts if self.is_avi else item.pts

    def __iter__(self) -> Iterator[av.Packet]:
        """From where the file stands. Other streams count too, since a container states the length of its longest."""
        last, step = None, 0
        with suppress(IndexError):  # PyAV's, after the last packet of a file in which a stream began late
            for packet in self.container.demux():
                if not packet.size:
                    continue
                self.damage.see(packet)
                if packet.stream_index != self.stream.index:
                    if packet.pts is not None and packet.time_base:
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        self._others_end = max(self._others_end, end)
                    continue
                if packet.dts is not None:
                    if last is not None:
                        restart = self._is_restart((packet.dts - last) * self.tick)
                        self.damage.step(
                            (last + self.shift) * self.tick, (packet.dts + self.shift) * self.tick, restart
                        )
                        step = step if restart else packet.dts - last
                        self.shift += last + step - packet.dts
                    last = packet.dts
                    packet.dts += self.shift
                if packet.pts is not None:
                    packet.pts += self.shift
                self.count += 1
                yield packet

    def _is_restart(self, step: float) -> bool:
        """A pause is told from a joint by the error in continuity that a joint leaves."""
        longest = NEW_CLOCK if self.damage.is_torn else LONGEST_PAUSE
        return self.may_jump and not -LONGEST_REORDERING <= step <= longest

    def seek(self, stamp: int) -> Iterator[av.Packet] | None:
        """The packets from a key frame at or before `stamp`, or None if the file cannot be trusted to find one."""
        try:
            self.container.seek(stamp, stream=self.stream)
        except av.FFmpegError:
            return None
        self.damage = Damage(self.path, self.container.format.name, self.is_indexed, self.is_bare)
        packets = iter(self)
        key = next(packets, None)
        if key is None or not key.is_keyframe or (found := self.stamp(key)) is None or found > stamp:
            return None
        self.count = 1 + max(self.stream.index_entries.search_timestamp(key.dts or found, any_frame=True), 0)
        return itertools.chain([key], packets)

    def stamps(self) -> list[int]:
        """All distinct timestamps in order, from the index if that is whole, or else by reading the file."""
        if self.is_indexed and len(self.stream.index_entries) >= self.stream.frames > 0:
            return sorted({entry.timestamp for entry in self.stream.index_entries})
        with open_container(self.path) as container:
            return sorted({stamp for stamp in map(self.stamp, Packets(self.path, container)) if stamp is not None})

    def is_cut_off(self, end: float, fps: float) -> bool:
        """Once all packets are read, and their frames end at `end` seconds."""
        if self.count < len(self.stream.index_entries) - 1 or self.stop_early():
            return True
        # MPEG streams state no length: FFmpeg estimates one, from timestamps that may jump.
        if self.seconds is None or self.may_jump or self.is_bare:
            return False
        if max(end, self._others_end) >= 0.99 * self.seconds - 2 / fps or self._ends_as_matroska_should():
            return False
        # The header is wrong if the file's own index ends here too. FFmpeg indexes what it reads, so read just one.
        with open_container(self.path, probesize="32") as container:
            return self.count < 2 or all(len(stream.index_entries) != self.count for stream in container.streams.video)

    def stop_early(self) -> bool:
        """Once all packets are read: whether a live recording, which states no length, goes on where they stop.

        FFmpeg takes damage for the end, unless it finds a place to go on from. A browser writes few such places.
        """
        if self.seconds or self.container.format.name not in ("matroska,webm", "flv"):
            return False
        size = self.path.stat().st_size
        return size - self.damage.reach > 256 + size // 50 + 2 * self.damage.largest  # an index, and a torn frame

    def _ends_as_matroska_should(self) -> bool:
        """Browsers' recordings state a duration from the wall clock, so only the file's length shows a cut."""
        before, found, after = read_bytes(self.path, 0, 128).partition(_SEGMENT)
        size = self.path.stat().st_size
        unread = size - self.damage.reach
        if not found or after[:7] == b"\xff" * 7:  # a live recording has no length, and nothing after its last frame
            return bool(found) and unread <= 16
        length = len(before + found) + 7 + int.from_bytes(after[:7])
        return length == size and unread <= 256 + length // 50
