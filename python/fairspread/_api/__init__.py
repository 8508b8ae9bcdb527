"""The public functions. Each checks its arguments, opens the data and calls a solver."""
