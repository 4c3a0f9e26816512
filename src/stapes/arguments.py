"""Checks of single numbers and flags that a caller gives. Each returns the plain Python value."""

from numbers import Integral, Real

from stapes.errors import ArgumentError


def check_count(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise ArgumentError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def check_number(name: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ArgumentError(f"{name} must be a number from {least} to {most}, not {value!r}")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)
