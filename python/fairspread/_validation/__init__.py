"""Checks of the caller's arguments, each made once, before any work."""
