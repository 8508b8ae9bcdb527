"""Threads, progress, optional dependencies and errors."""
