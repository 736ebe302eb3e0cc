class ExportError(RuntimeError):
    """The code cannot be traced, or does something that a file cannot express."""


class UnsupportedError(Exception):
    """A rule's reason for refusing a call. The translator adds the function and the line."""
