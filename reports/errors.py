"""The one error type of this package, which imports nothing else of the project."""


class ReportError(ValueError):
    """Input that no report can be made from; the message names the cause."""
