"""The solvers other than the fair search: Li and Wang's pipeline, GMM and the exact method."""
