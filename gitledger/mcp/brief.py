"""Lists of tasks as a model gets them by default. Each field that is kept has its usual name and place."""

import json
from typing import Any

_SHORT_CHARACTERS = 8000
_WHOLE: dict[str, Any] = {}
_KEPT = {
    **dict.fromkeys(["id", "issue", "title", "state", "priority"], _WHOLE),
    "claim": {"agent": _WHOLE},
    "next": {"code": _WHOLE},
}


def briefly(payload: dict[str, Any]) -> dict[str, Any]:
    """A short answer stays whole."""
    if "tasks" not in payload or len(json.dumps(payload)) <= _SHORT_CHARACTERS:
        return payload
    return {**payload, "tasks": [_kept(task, _KEPT) for task in payload["tasks"]], "brief": True}


def _kept(value: Any, fields: dict[str, Any]) -> Any:
    if value is None or fields is _WHOLE:
        return value
    return {name: _kept(value[name], inner) for name, inner in fields.items()}
