"""Decoding and resizing for the loader. The kernels give the very bytes of libjpeg and OpenCV, in less time."""
