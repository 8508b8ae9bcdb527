"""The tuning constants of the search. cpp/tabu/parameters.hpp has those of the tabu search."""

from dataclasses import dataclass

from .._radii.factory import MAX_CLIENT_COUNT


@dataclass(frozen=True)
class SearchParameters:
    # The working set.
    candidate_count: int = 3000
    """Candidates in the working set. With up to twice as many in the data, all are kept."""
    candidates_per_pick: int = 6
    """Raises `candidate_count` at large k."""
    hub_fraction: float = 0.15
    """With exact radii, candidates of small radius are added, in this proportion."""
    client_count: int = 4000
    """Clients at the start, and the most that one scan adds."""
    clients_per_pick: int = 20
    """Added to `client_count`."""
    low_dimensional_client_count: int = 24_000
    """Clients at the start with up to three columns, where each costs little."""
    max_client_count: int = MAX_CLIENT_COUNT
    """Up to this many rows, all become clients once alpha is chosen."""
    refined_client_count: int = 1000
    """Clients that get exact radii when their estimates prove too coarse."""
    lloyd_iterations: int = 5
    """Of k-means on the clients, whose centroids give the first picks."""

    # Large k.
    min_graph_picks: int = 300
    """With more free picks, the search uses the neighbor graph if the balls are small enough."""
    max_global_picks: int = 1000
    """With more free picks, or with the graph, the local search is split into subproblems."""
    neighbors_per_ball_row: int = 3
    """The length of a row's list in the neighbor graph, over n/k."""
    max_neighbor_count: int = 256
    max_graph_entries: int = 32_000_000
    subproblem_picks: int = 64
    """The mean number of free picks in a subproblem."""
    subproblem_effort: float = 0.05
    subproblem_rounds: int = 4
    """Each frees about half of the picks."""
    subproblem_growth: int = 4
    """For max-min, the number of cells solved at first, and its factor after each gain."""
    neighbor_subproblems: int = 9
    """A subproblem accounts for the picks in this many of the nearest cells."""

    # Constraint generation.
    probe_effort: float = 0.1
    """Of one step of the bisection on alpha."""
    improvement_rounds: int = 3
    """Rounds of column generation, if there are too many candidates to keep all."""
    completed_improvement_rounds: int = 2
    """The same once all rows have replaced a sample of clients, which makes a round costly."""
    max_improvement_effort: float = 6
    """The effort of all those rounds, which grows with n up to this value."""
    noise_violation_count: int = 8
    """So few violated rows appear and disappear by chance."""
    max_stalls: int = 4
    """A scan stalls if it does not halve the violations. This many abandon an alpha."""
    stall_growth: float = 1.15
    """The factor on the margin, and on the diversity step, after a stall."""
    initial_log_violation: float = 0.005
    """The median of log(ratio / alpha) over the violated rows, until a scan measures it."""
    min_median_count: int = 100
    """The violated rows that such a measurement needs."""
    initial_margin: float = 3
    """Repair covers clients at an alpha that is lower by this many median violations."""
    max_margin: float = 12
    margin_effort: float = 0.3
    """Spent on the margin once the clients are covered."""
    margin_violation_count: int = 600
    """With fewer violated rows, that effort is proportionally lower."""
    diversity_step: float = 0.008
    """The fraction by which repair first lowers its target diversity."""
    max_shortfall: float = 0.04
    """Repair that misses its target by this fraction is followed by an unconstrained search."""
    time_fraction: float = 0.5
    """Of the remaining time that one phase, or one local search, may use."""


DEFAULT_PARAMETERS = SearchParameters()
