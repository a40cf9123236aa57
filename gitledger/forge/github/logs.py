"""The part of a job's log that says why it failed."""

import re

from gitledger.errors import Failed
from gitledger.forge.github.site import Site
from gitledger.system.backoff import Backoff
from gitledger.text import redact, uncoloured

_LENGTH = 7000
"""With a check's summary and annotations, it must fit in a note."""
_LONGEST_LINE = 400
_LINES_AFTER_A_SIGN = 6
_TIME = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_SIGN_OF_FAILURE = re.compile(r"\bFAIL|^not ok\b|^E  |\bpanic|\b[Ee]rror[:\[]|Error:|Traceback|[✕✖✗●]")
_STEP, _ERROR = "##[group]Run ", "##[error]"


def of_job(site: Site, job: int) -> str:
    """Or why it could not be read: the agent is told of the failure either way."""
    try:
        # A log is stored a moment after its job ends.
        for _ in Backoff(1).tries(3):
            reply = site.client.read(site.call("GET", f"/actions/jobs/{job}/logs")._replace(wants_text=True))
            if reply.status != 404:
                break
        if reply.status == 200:
            # Gitea sends it itself.
            return failing_part(reply.data)
        if not reply.is_redirect:
            return f"(its log could not be read: {site.client.host} answered {reply.status})"
        return failing_part(site.client.download_tail(reply.headers.get("location", "")))
    except Failed as error:
        return f"(its log could not be read: {error.message})"


def failing_part(log: str) -> str:
    """The steps that ended in an error, or else all, without their settings. It is masked before anything is cut."""
    lines = redact(uncoloured(_TIME.sub("", log))).splitlines()
    steps = _steps(lines)
    shown = [line for step in steps for line in _up_to_its_error(step)]
    if not shown:
        shown = [line for step in steps for line in step]
    return "\n".join(_shortened([line[:_LONGEST_LINE] for line in shown]))


def _steps(lines: list[str]) -> list[list[str]]:
    """Each begins with a group that lists its script and its variables."""
    steps: list[list[str]] = [[]]
    is_in_settings = False
    for line in lines:
        if line.startswith(_STEP):
            steps.append([line.removeprefix("##[group]")])
            is_in_settings = True
        elif line.startswith("##[endgroup]"):
            is_in_settings = False
        elif not is_in_settings:
            steps[-1].append(line.removeprefix("##[group]"))
    return steps


def _up_to_its_error(step: list[str]) -> list[str]:
    """What follows the last error is the job's cleaning up."""
    ends = [number for number, line in enumerate(step, 1) if line.startswith(_ERROR)]
    return step[: max(ends, default=0)]


def _shortened(lines: list[str]) -> list[str]:
    """Its end, where most test runners sum up, after the first lines that look like a failure."""
    if _how_many_fit(lines, _LENGTH) == len(lines):
        return lines
    start_of_end = len(lines) - _how_many_fit(lines[::-1], _LENGTH // 2)
    wanted = {0}
    for index, line in enumerate(lines[:start_of_end]):
        if _SIGN_OF_FAILURE.search(line):
            wanted.update(range(max(0, index - 2), min(index + 1 + _LINES_AFTER_A_SIGN, start_of_end)))
    early = []
    for index in sorted(wanted):
        if index and index - 1 not in wanted:
            early.append("…")
        early.append(lines[index])
    return [*early[: _how_many_fit(early, _LENGTH // 2)], "…", *lines[start_of_end:]]


def _how_many_fit(lines: list[str], room: int) -> int:
    for number, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return number
    return len(lines)
