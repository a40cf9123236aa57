"""Lists as a model gets them by default. Each field that is kept has its usual name and place."""

from typing import Any

_WHOLE: dict[str, Any] = {}
_KEPT: dict[str, dict[str, Any]] = {
    "tasks": {
        **dict.fromkeys(["id", "issue", "title", "state", "priority"], _WHOLE),
        "claim": {"agent": _WHOLE},
        "next": {"code": _WHOLE},
    },
    "events": dict.fromkeys(["seq", "time", "type", "task", "actor"], _WHOLE),
}


def briefly(payload: dict[str, Any]) -> dict[str, Any]:
    lists = {name: [_kept(each, _KEPT[name]) for each in payload[name]] for name in _KEPT if name in payload}
    return {**payload, **lists}


def _kept(value: Any, fields: dict[str, Any]) -> Any:
    if value is None or fields is _WHOLE:
        return value
    return {name: _kept(value[name], inner) for name, inner in fields.items()}
