"""Fair radii: exact for all rows, or bounded from a sample and exact on demand."""
