"""The ways in which a handler ends without applying its event. All that it did before is thrown away."""


class Skip(Exception):
    """The handler has no use for this event."""


class Retry(Exception):
    """A passing fault. The event is tried again with back-off, and its key's later events wait.

    Any exception that the handler does not catch has the same effect.
    """


class NotYet(Exception):
    """The event came too early. It is tried again when its key's state changes, and later events go on."""


class Reject(Exception):
    """The event can never apply, and becomes a dead letter. The code is a short stable word to group by."""

    def __init__(self, code: str, reason: str = "the plugin rejected this event") -> None:
        super().__init__(f"{code}: {reason}")
        self.code = code
        self.reason = reason
