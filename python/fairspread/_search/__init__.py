"""The fair search: local search on a working set, which constraint generation grows."""
