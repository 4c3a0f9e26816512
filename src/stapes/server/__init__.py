"""Serving one loaded model over the Wyoming protocol and OpenAI's HTTP API. Each needs its extra."""
