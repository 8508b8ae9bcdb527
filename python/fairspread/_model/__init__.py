"""The selection problem, its objectives and results, and the check between them."""
