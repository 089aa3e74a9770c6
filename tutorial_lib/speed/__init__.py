"""Measure speed and memory: ours beside transformers, and what a batch costs to prepare."""
