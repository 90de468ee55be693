"""Test signals, and files that hold them."""

from fractions import Fraction

import av
import numpy as np
import soundfile


def sweep(rate=16000, seconds=2.0):
    """Never repeats itself, so a shift in time shows."""
    time = np.arange(round(rate * seconds)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 400 * time / seconds) * time)).astype(np.float32)


def misfit(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def write(path, samples, rate=16000, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, codec, samples, rate, *, layout="mono", delay_s=None, video_s=0, title=None, **options):
    """`delay_s` gives the seconds to add to each packet's time. A `codec` of None leaves the sound out."""
    with av.open(str(path), "w", container_options=options) as container:
        packets = []
        if title:
            container.metadata["title"] = title
        if video_s:
            video = container.add_stream("mpeg4", rate=5, width=32, height=32)
            picture = av.VideoFrame.from_ndarray(np.zeros((48, 32), np.uint8), format="yuv420p")
            for picture.pts in range(5 * video_s):
                packets += video.encode(picture)
            packets += video.encode(None)
        if codec:
            stream = container.add_stream(codec, rate=rate, layout=layout)
            if codec == "wmav2":
                stream.codec_context.bit_rate = 64000
            planes = np.stack([samples] * len(av.AudioLayout(layout).channels))
            frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in stream.encode(frame) + stream.encode(None):
                if delay_s:
                    packet.pts = packet.dts = packet.pts + round(delay_s(packet.pts / rate) * rate)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
