"""Transcribe 24 kHz PCM from standard input with LiveKit's own class, and print its events: livekit_client.py URL"""

import asyncio
import json
import sys

import aiohttp
from livekit import rtc
from livekit.agents.stt import SpeechEventType
from livekit.plugins import openai

FRAME_BYTES = 960


async def main(base_url):
    audio = sys.stdin.buffer.read()
    async with aiohttp.ClientSession() as session, asyncio.timeout(60):
        stt = openai.STT(base_url=base_url, api_key="any", use_realtime=True)
        stt._session = session  # Within an agent, LiveKit supplies it.
        stream = stt.stream()
        for start in range(0, len(audio) - FRAME_BYTES, FRAME_BYTES):
            stream.push_frame(rtc.AudioFrame(audio[start : start + FRAME_BYTES], 24_000, 1, FRAME_BYTES // 2))
        n_turns = 0
        async for event in stream:
            print(json.dumps([event.type.value, event.alternatives[0].text if event.alternatives else None]))
            n_turns += event.type == SpeechEventType.FINAL_TRANSCRIPT
            if n_turns == 2:
                break
        await stream.aclose()
        await stt.aclose()


asyncio.run(main(*sys.argv[1:]))
