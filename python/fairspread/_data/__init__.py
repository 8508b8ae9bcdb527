"""Validated rows, in this process or on Dask workers, behind one interface."""
