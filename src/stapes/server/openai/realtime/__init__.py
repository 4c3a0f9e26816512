"""OpenAI's Realtime API, for transcription: /v1/realtime, over a WebSocket."""
