"""The four ways a command can end badly. Each has its exit code."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar


class PolarisError(Exception):
    """An error that names its cause (`message`) and the next step (`hint`).

    `details` become extra fields of the JSON error. `rows` are the same facts as a table, for a terminal.
    """

    exit_code: ClassVar[int]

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

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        # By state, since a subclass has its own constructor.
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "gate": self.gate, "message": self.message, "hint": self.hint, **self.details}

    def pack(self) -> dict[str, Any]:
        """Plain data from which another process can raise the same error."""
        fields = ("exit_code", "code", "message", "hint", "gate", "details", "rows")
        return {name: getattr(self, name) for name in fields}

    @staticmethod
    def unpack(packed: Mapping[str, Any]) -> "PolarisError":
        fields = dict(packed)
        kinds = {kind.exit_code: kind for kind in (Refused, InputError, OutcomeUnknown, Failed)}
        return kinds[fields.pop("exit_code")](**fields)


class Refused(PolarisError):
    """A gate is closed, a claim was lost, or a check found something."""

    exit_code = 1


class InputError(PolarisError):
    """The request makes no sense as given. Nothing was changed."""

    exit_code = 2


class OutcomeUnknown(PolarisError):
    """A change may or may not have been applied. `recover` settles it."""

    exit_code = 3


class Failed(PolarisError):
    """The step could not be done, and provably changed nothing."""

    exit_code = 4
