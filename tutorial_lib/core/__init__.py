"""The parts that every model shares. They depend on torch and on nothing else in the course."""

from tutorial_lib.core import (
    attention,
    blocks,
    decoding,
    hooks,
    inspection,
    masks,
    positions,
    tracing,
)

__all__ = [
    "attention",
    "blocks",
    "decoding",
    "hooks",
    "inspection",
    "masks",
    "positions",
    "tracing",
]
