"""Cameras on the loopback address, which play frames in a loop: MPEG-TS or Motion JPEG over HTTP, and RTSP."""

import base64
import itertools
import re
import socketserver
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import simplejpeg

PASSWORD = "s3cret"
SDP = "v=0\r\ns=room\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"


class Film:
    """`count` frames, or endless ones, sent at `speed` times life. `sent` has the time of day at which each left."""

    def __init__(self, frames, fps, count=None, speed=1.0):
        self.frames, self.fps, self.count, self.speed = frames, fps, count, speed
        self.sent, self.stopped = [], threading.Event()
        codec = av.CodecContext.create("libx264", "w")
        codec.height, codec.width, codec.pix_fmt = *frames[0].shape[:2], "yuv420p"
        codec.framerate, codec.time_base, codec.gop_size = fps, Fraction(1, fps), fps
        codec.options = {"tune": "zerolatency", "preset": "veryfast", "crf": "20"}
        pictures = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in frames]
        self.h264 = [bytes(packet) for picture in [*pictures, None] for packet in codec.encode(picture)]

    def _play(self, items):
        start = time.monotonic()
        for index, item in enumerate(itertools.islice(itertools.cycle(items), self.count)):
            if self.stopped.wait(start + index / self.fps / self.speed - time.monotonic()):
                return
            self.sent.append(time.time())
            yield index, item

    def write_ts(self, file):
        with av.open(file, "w", "mpegts", options={"flush_packets": "1"}) as container:
            stream = container.add_stream("h264", self.fps)
            stream.height, stream.width = self.frames[0].shape[:2]
            for index, data in self._play(self.h264):
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, self.fps), index, index
                container.mux(packet)

    def write_jpeg(self, file):
        for _, data in self._play([simplejpeg.encode_jpeg(frame, 95) for frame in self.frames]):
            file.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(data), data))

    def write_rtp(self, file):
        numbers = itertools.count()
        for index, data in self._play(self.h264):
            units = re.split(b"\0?\0\0\1", data)[1:]
            for unit in units:
                kind = 96 | 128 * (unit is units[-1])  # the mark ends a frame
                head = struct.pack("!BBHII", 128, kind, next(numbers) % 2**16, index * 90000 // self.fps % 2**32, 1)
                file.write(struct.pack("!cBH", b"$", 0, len(head + unit)) + head + unit)


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, av.FFmpegError):  # the viewer has left
            while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
                if not self._answer(request, self.server.film):
                    return

    def _answer(self, request, film):
        """Returns whether another request may follow."""
        method, address = request.split()[:2]
        is_rtsp = method != "GET"

        def reply(status, *headers, body=""):
            first = [f"RTSP/1.0 {status}", re.search(r"CSeq: \d+", request)[0]] if is_rtsp else [f"HTTP/1.0 {status}"]
            self.wfile.write("\r\n".join([*first, *headers, "", body]).encode())

        if base64.b64encode(f"admin:{PASSWORD}".encode()).decode() not in request:
            reply("401 Unauthorized", 'WWW-Authenticate: Basic realm="room"', "Connection: close")
            return is_rtsp
        if method == "GET" and "jpeg" in address:
            reply("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame")
            film.write_jpeg(self.wfile)
        elif method == "GET":
            reply("200 OK")
            film.write_ts(self.wfile)
        elif method == "DESCRIBE":
            reply("200 OK", "Content-Type: application/sdp", f"Content-Length: {len(SDP)}", body=SDP)
        else:
            reply("200 OK", "Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
            if method == "PLAY":
                film.write_rtp(self.wfile)
        return method not in ("GET", "PLAY")


class Server(socketserver.ThreadingTCPServer):
    """Serves within a `with` block. A new one on the same `port` is the camera after a restart."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, film, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.film, self.port = film, self.server_address[1]

    def address(self, kind, password=PASSWORD):
        """`kind` is ts, jpeg or rtsp."""
        return f"{'rtsp' if kind == 'rtsp' else 'http'}://admin:{password}@127.0.0.1:{self.port}/{kind}?key={password}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        self.film.stopped.set()
