"""The GitHub Actions workflow that `init --ci` writes."""

import hashlib
import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from gitledger.errors import InputError, Refused
from gitledger.forge.interface import OUR_WORKFLOW, STEP_THAT_JUDGES
from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.hooks.shipped import content_of, rewrite

_STAMP = "# Written by git polaris init --ci, which renews it only while it is unchanged: {}\n"

# Whatever a user can name reaches the shell only as a quoted variable.
_HEAD = """\
name: polaris

on:
  push:
    branches: [@BASE@]
  pull_request:
    branches: [@BASE@]
  # Without this, a merge queue that requires these jobs drops every pull request.
  merge_group:
  # A push to the ledger's own ref is not known to start a workflow.
  schedule:
    - cron: "17 */6 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  LEDGER_REF: @REF@
  POLARIS_SOURCE: ${{ vars.POLARIS_SOURCE }}
  DEFAULT_SOURCE: @SOURCE@

# A private repository pays a whole minute for each job, so each event runs only one.
jobs:
"""
_SET_UP = """\
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Never by its name: a package of that name on an index may be a stranger's.
      - name: Install git polaris
        run: |
          if [ -z "$POLARIS_SOURCE$DEFAULT_SOURCE" ]; then
            echo "::error::Set the repository variable POLARIS_SOURCE, as to git+https://HOST/OWNER/git-polaris@COMMIT"
            exit 1
          fi
          python -m pip install --quiet -- "${POLARIS_SOURCE:-$DEFAULT_SOURCE}"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Name the ledger
        run: git config polaris.ref "$LEDGER_REF"
      - name: Recall the last verified tip, so that a rewind fails
        uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/polaris-tip
          key: polaris-tip-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: polaris-tip-
      - name: Verify the ledger
        run: git polaris verify --remember "$RUNNER_TEMP/polaris-tip"
"""
_OF_A_PULL = "github.event_name == 'pull_request' || github.event_name == 'merge_group'"
_OF_NO_PULL = "github.event_name != 'pull_request' && github.event_name != 'merge_group'"
_WITHOUT_SOURCE = """\
  # Until the repository variable POLARIS_SOURCE names a git polaris that you trust, check fails and verify is skipped.
"""
_CHECK = f"""\
      - name: {STEP_THAT_JUDGES}
        env:
          BASE: ${{{{ github.event.merge_group.base_sha || format('refs/remotes/origin/{{0}}', github.base_ref) }}}}
          BRANCH: ${{{{ github.event.merge_group.head_ref || github.head_ref }}}}
          HEAD: ${{{{ github.event.merge_group.head_sha || github.event.pull_request.head.sha }}}}
        run: git polaris check --base="$BASE" --head="$HEAD" --branch="$BRANCH"
"""
# Not on a pull request, whose own memory would hide the base branch's newer one from its later runs.
_REMEMBER = """\
      - name: Remember this tip
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/polaris-tip
          key: polaris-tip-${{ github.run_id }}-${{ github.run_attempt }}
"""
_FOR_SYNC = """\
    concurrency: polaris-sync
    permissions:
      contents: write
      issues: write
      pull-requests: write
      actions: read
      checks: read
      statuses: read
"""
_SYNC = """\
      - name: Bring the ledger and GitHub into step
        env:
          # Each kind of host reads its own.
          GITHUB_TOKEN: ${{ github.token }}
          GH_ENTERPRISE_TOKEN: ${{ github.token }}
          GITEA_TOKEN: ${{ github.token }}
          POLARIS_AGENT: github-actions
        run: |
          git config polaris.apiUrl "$GITHUB_API_URL"
          git polaris sync
"""


def write_workflow(repository: Repository, policy: Policy, ref: str) -> Path:
    """Write the workflow, or renew one of ours. Raises `Refused` rather than overwrite what a user has changed."""
    if repository.work_tree is None:
        raise InputError("no_work_tree", "a bare repository has no place for a workflow", "run it in a clone")
    path = repository.work_tree / OUR_WORKFLOW
    wanted = _stamped(workflow_text(policy, ref, install_source()))
    present = content_of(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if path.exists() and present != _stamped(present.partition("\n")[2]):
        message = f"{OUR_WORKFLOW} was written or changed by someone, so it was left as it is"
        raise Refused("workflow_changed", message, "move it away, run git polaris init --ci again, and compare the two")
    if present != wanted:
        rewrite(path, wanted.encode())
    return path


def workflow_text(policy: Policy, ref: str, source: str | None) -> str:
    base_filter = re.sub(r"[+!]", r"\\\g<0>", policy.base)
    values = {"BASE": base_filter, "REF": ref, "SOURCE": source or ""}
    for value in values.values():
        if "${{" in value:
            message = f"GitHub Actions would evaluate {value!r}, so no workflow can name it"
            raise InputError("bad_name", message, "choose a name without ${{")
    head = re.sub("@([A-Z]+)@", lambda found: json.dumps(values[found[1]], ensure_ascii=False), _HEAD)
    # GitHub counts a skipped job as passed, even a required one. So only the job that gates nothing is ever skipped.
    check = f"  check:\n    if: {_OF_A_PULL}\n{_SET_UP}{_CHECK}"
    needs_source = "" if source else " && vars.POLARIS_SOURCE != ''"
    verify = f"  verify:\n    if: ({_OF_NO_PULL}){needs_source}\n"
    if policy.forge_traits.keeps_issues:
        verify += _FOR_SYNC + _SET_UP + _REMEMBER + _SYNC
    else:
        verify += _SET_UP + _REMEMBER
    return f"{head}{'' if source else _WITHOUT_SOURCE}{check}\n{verify}"


def install_source() -> str | None:
    """The address that this copy was installed from, pinned and without credentials, if CI could reach it."""
    try:
        origin = json.loads(metadata.distribution("git-polaris").read_text("direct_url.json") or "")
        url = urlsplit(origin["url"])
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None
    # A query is often a signed token, and the address is no good without it.
    if url.scheme != "https" or url.query:
        return None
    address = f"https://{url.netloc.rpartition('@')[2]}{url.path}"
    fragment = [f"subdirectory={origin['subdirectory']}"] if origin.get("subdirectory") else []
    if checkout := origin.get("vcs_info"):
        address = f"{checkout['vcs']}+{address}@{checkout['commit_id']}"
    elif digest := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragment.insert(0, f"sha256={digest}")
    return f"{address}#{'&'.join(fragment)}" if fragment else address


def _stamped(text: str) -> str:
    return _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:12]) + text
