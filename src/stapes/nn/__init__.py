"""The engine: layers over the vector primitives of csrc/, which every family's network is built from."""

from stapes.nn._primitives import instruction_set, instruction_sets

__all__ = ["instruction_set", "instruction_sets"]
