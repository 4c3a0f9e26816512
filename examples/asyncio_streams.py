"""Transcribe several live sources at once with one model: python asyncio_streams.py MODEL FILE...

Each file stands in for a source such as a WebSocket.
"""

import asyncio
import sys

import stapes
from stapes.audio.recording import read_samples

CHUNK = 1_600  # 0.1 s


async def chunks_of(path):
    samples = await asyncio.to_thread(read_samples, path)
    for start in range(0, len(samples), CHUNK):
        await asyncio.sleep(0.1)
        yield samples[start : start + CHUNK]


async def segments_of(asr, chunks):
    """Decoding runs in a thread and releases the GIL, so the event loop stays free."""
    stream = asr.stream()
    async for chunk in chunks:
        for segment in await asyncio.to_thread(stream.feed, chunk):
            yield segment
    for segment in await asyncio.to_thread(stream.finish):
        yield segment


async def follow(asr, path):
    async for segment in segments_of(asr, chunks_of(path)):
        if segment.final:
            print(f"{path}: {segment.text}")


async def main(model, *paths):
    asr = await asyncio.to_thread(stapes.load, model, threads=1)
    await asyncio.gather(*(follow(asr, path) for path in paths))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
