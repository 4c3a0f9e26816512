"""OpenAI's audio API, over HTTP."""
