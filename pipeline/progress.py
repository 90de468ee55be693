"""How library code tells its caller what it is doing."""


class Progress:
    """Receives progress and remarks. This base class discards them; subclass it to show them."""

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        """`done` of `total` units of `task` are finished. The task is over when they are equal."""

    def note(self, message: str) -> None:
        """Something that the user should know, and that does not stop the work."""


SILENT = Progress()
