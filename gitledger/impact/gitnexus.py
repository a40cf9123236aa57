"""Reading the JSON that `gitnexus impact` prints."""

import json
from typing import Any

from gitledger.errors import InputError
from gitledger.format.models import RISKS, Impact, Risk
from gitledger.format.policy import Policy
from gitledger.impact.analysis import LISTED, listed
from gitledger.text import printable, shorten

_HINT = "save the output of gitnexus impact SYMBOL in a file, and give that"
_MAX_COUNT = 10**9


def read_gitnexus(text: str, policy: Policy) -> Impact:
    """The higher of GitNexus's risk and the one that policy gives for its counts; UNKNOWN if it has no whole answer."""
    report = _report(text)
    name = _clean(_part(report, "target", dict).get("name"))
    targets = (name,) if name else ()
    if cause := _failure(report):
        return Impact("UNKNOWN", "gitnexus", targets=targets, note=f"GitNexus {cause}")
    stated = _risk(report)
    direct, total, dependants = _dependants(report)
    risk: Risk = "UNKNOWN" if stated == "UNKNOWN" else max(stated, policy.risk_of(direct, total), key=RISKS.index)
    note = None if risk == stated else f"GitNexus says {stated}; policy's thresholds make it {risk}"
    if stated == "UNKNOWN":
        note = "GitNexus could not tell the risk"
    elif _part(report, "partial", bool):
        # Nothing is worse than CRITICAL, so only there can the missing part not change the answer.
        note = f"GitNexus's answer is partial: the risk is at least {risk}"
        risk = risk if risk == "CRITICAL" else "UNKNOWN"
    return Impact(risk, "gitnexus", total, direct, tuple(dependants[:LISTED]), targets, note=note)


def _report(text: str) -> dict[str, Any]:
    try:
        report = json.loads(text.lstrip("\ufeff"), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _malformed(f"is not JSON ({error})" if text.strip() else "is empty") from None
    if not isinstance(report, dict) or not report.keys() & {"risk", "error", "status"}:
        raise _malformed("is not an object with a risk, an error or a status")
    return report


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    for key, value in pairs:
        if value is not fields[key] and value != fields[key]:
            raise _malformed(f"gives two values for {_clean(key)}")
    return fields


def _failure(report: dict[str, Any]) -> str | None:
    if report.get("error") is not None:
        return f"failed: {_clean(report['error'])}"
    if _clean(report.get("status")).lower() == "ambiguous" or _part(report, "candidates", list):
        candidates = [_label(candidate) for candidate in _part(report, "candidates", list)]
        return "found the symbol ambiguous" + (f": {listed(candidates)}" if candidates else "")
    if _part(report, "direction", str).strip().lower() not in ("", "upstream"):
        return "listed what the symbol depends on, not its dependants: run it with --direction upstream"
    return None


def _risk(report: dict[str, Any]) -> Risk:
    stated = _part(report, "risk", str).strip().upper()
    known: tuple[Risk, ...] = (*RISKS, "UNKNOWN")
    for risk in known:
        if risk == stated:
            return risk
    raise _malformed(f"has the risk {_clean(stated)!r}, which is none of {', '.join(known)}")


def _dependants(report: dict[str, Any]) -> tuple[int, int, list[str]]:
    """The lists are cut at a page's end while the counts are not, so each figure is the largest that is given."""
    lists, counts = _part(report, "byDepth", dict), _part(report, "byDepthCounts", dict)
    depths = sorted({*lists, *counts}, key=lambda depth: (len(depth), depth))
    sizes = {depth: max(len(_part(lists, depth, list)), _count(counts, depth)) for depth in depths}
    if report.get("impactedCount") is None and _risk(report) != "UNKNOWN":
        raise _malformed("has no impactedCount")
    direct = max(_count(_part(report, "summary", dict), "direct"), sizes.get("1", 0))
    total = max(_count(report, "impactedCount"), sum(sizes.values()), direct)
    return direct, total, [_label(item) for depth in depths for item in _part(lists, depth, list)]


def _count(holder: dict[str, Any], key: str) -> int:
    value = holder.get(key)
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 12:
        value = int(value)
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= _MAX_COUNT or value % 1:
        raise _malformed(f"has {_clean(json.dumps(value))} for {_clean(key)}, where a count belongs")
    return int(value)


def _part(holder: dict[str, Any], key: str, kind: type) -> Any:
    """A field of the given type; that type's empty value if it is absent or null."""
    value = holder.get(key)
    if value is not None and not isinstance(value, kind):
        expected = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}[kind]
        raise _malformed(f"has {_clean(json.dumps(value))} for {_clean(key)}, where {expected} belongs")
    return value or kind()


def _label(item: Any) -> str:
    if not isinstance(item, dict):
        return _clean(item)
    return "::".join(filter(None, (_clean(item.get("filePath")), _clean(item.get("name"))))) or _clean(item.get("id"))


def _clean(value: Any) -> str:
    return "" if value is None else shorten(printable(str(value).strip()), 200)


def _malformed(problem: str) -> InputError:
    return InputError("bad_impact_report", f"the GitNexus report {problem}", _HINT)
