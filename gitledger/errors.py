"""The four ways a command can end badly, each with its exit code, and which of them may pass.

Code branches on an error's type or its `code`. The message is for people, and holds names that they chose.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar


class PolarisError(Exception):
    """An error that names its cause (`message`) and the next step (`hint`).

    `details` become extra fields of the JSON error. `rows` are the same facts as a table, for a terminal.
    """

    exit_code: ClassVar[int]
    is_passing: ClassVar[bool] = False
    """Whether the same step may succeed later, with nothing mended."""

    def __init__(
        self,
        code: str,
        message: str,
        hint: str | None = None,
        *,
        gate: int | None = None,
        details: Mapping[str, Any] | None = None,
        rows: Sequence[Sequence[str]] = (),
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.hint = hint
        self.gate = gate
        self.details = dict(details or {})
        self.rows = [list(row) for row in rows]
        self.operation: str | None = None
        """The id of the ticket that this error is the answer to, or is blocked by."""

    @property
    def retry_after(self) -> float | None:
        """The seconds that the other side asked us to wait, if it said."""
        return self.details.get("retry_after")

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        # By state, since a subclass has its own constructor.
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def as_json(self) -> dict[str, Any]:
        fields = {"code": self.code, "gate": self.gate, "message": self.message, "hint": self.hint}
        return fields | self._marked_details()

    def _marked_details(self) -> dict[str, Any]:
        if self.is_passing:
            return {**self.details, "passing": True}
        return self.details

    def pack(self) -> dict[str, Any]:
        """Plain data from which another process can raise the same error."""
        fields = ("exit_code", "code", "message", "hint", "gate", "rows")
        return {name: getattr(self, name) for name in fields} | {"details": self._marked_details()}

    @staticmethod
    def unpack(packed: Mapping[str, Any]) -> "PolarisError":
        fields = {**packed, "details": dict(packed["details"])}
        kinds = {kind.exit_code: kind for kind in (Refused, InputError, OutcomeUnknown, Failed)}
        if fields["details"].pop("passing", False):
            kinds |= {kind.exit_code: kind for kind in (Pending, Unavailable)}
        return kinds[fields.pop("exit_code")](**fields)


class Refused(PolarisError):
    """A gate is closed, a claim was lost, or a check found something."""

    exit_code = 1


class Pending(Refused):
    """A gate is closed for now, and may open with nobody's help: the forge's checks run, or its queue moves."""

    is_passing = True


class InputError(PolarisError):
    """The request makes no sense as given. Nothing was changed."""

    exit_code = 2


class OutcomeUnknown(PolarisError):
    """A change may or may not have been applied. `recover` settles it."""

    exit_code = 3
    is_passing = True


class Failed(PolarisError):
    """The step could not be done, and provably changed nothing."""

    exit_code = 4


class Unavailable(Failed):
    """An outage, a rate limit or a lost race. Try again, no sooner than `retry_after`."""

    is_passing = True
