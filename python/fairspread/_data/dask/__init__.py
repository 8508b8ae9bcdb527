"""Dask arrays as datasets: a scan runs one task per partition on the caller's scheduler."""

from .data import DaskDataset

__all__ = ["DaskDataset"]
