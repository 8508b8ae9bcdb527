"""The numerical backends, and the interface that the rest of the package uses them through."""
