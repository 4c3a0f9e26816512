"""Compiled pieces that several model families use."""

from stapes.kernels._primitives import instruction_set, instruction_sets

__all__ = ["instruction_set", "instruction_sets"]
