"""What the encoder-decoder families share: Whisper, Canary and Cohere Transcribe."""
