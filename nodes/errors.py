"""The exceptions that graphdsl raises."""


class GraphError(Exception):
    """A request that graphdsl refuses. The message says what was given and what was expected."""


class WeightError(GraphError):
    """A weight that is missing, unreadable or of the wrong shape."""


class UnsupportedError(GraphError):
    """A valid request that this function, target or machine cannot serve."""
