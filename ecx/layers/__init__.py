"""Flax building blocks. Each imports on its own."""
