"""The project's speed and memory targets, as cases. Importing this registers them all."""

from benchmarks.cases import attention, commands, overheads, speakers, subtitles, transducers, unattended, whisper

__all__ = ["attention", "commands", "overheads", "speakers", "subtitles", "transducers", "unattended", "whisper"]
