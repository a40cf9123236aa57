"""Claims through MCP servers that are already running, on a real Gitea, beside Git LFS's locks."""

import json
import shutil
import statistics
import subprocess
import time
from contextlib import ExitStack

import psutil

from tests.bench.contention import AGENTS, CLONES, all_at_once, fleet
from tests.bench.latency import bare_push
from tests.bench.measure import POLARIS, Row, ratio, shown, with_tasks
from tests.support.gitea import Gitea
from tests.support.world import LEDGER

RUSHES = 3
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}}


def claims(folder):
    if not (shutil.which("gitea") and shutil.which("git-lfs")):
        yield Row("claims through MCP servers", "left out: gitea or git-lfs is not installed")
        return
    world, _ = with_tasks(folder, AGENTS * RUSHES)
    with Gitea(shutil.which("gitea")) as gitea, ExitStack() as stack:
        url = gitea.clone_url(gitea.create_repository("bench"))
        world.git("push", url, "main", LEDGER)
        clones = fleet(world, CLONES, url)
        servers = [stack.enter_context(_server(clones[n % CLONES], f"agent-{n}")) for n in range(AGENTS)]
        _ask_all(servers, "initialize", _HELLO)
        for server in servers:
            _send(server, {"method": "notifications/initialized"})
        theirs = [_lock_all(clones, rush) for rush in range(RUSHES)]
        bare = [sum(bare_push(clone, f"{rush} {clone.path}").seconds for clone in clones) for rush in range(RUSHES)]
        ours, cpu = [], []
        for _ in range(RUSHES):
            parties = [[server.pid for server in servers], [gitea.pid]]
            before = list(map(_cpu_seconds, parties))
            ours.append(_rush(servers))
            cpu.append([_cpu_seconds(pids) - spent for pids, spent in zip(parties, before, strict=True)])
    lfs, name = statistics.median(theirs), "39 `git lfs lock` calls"
    yield ratio("39 claims at once through MCP servers, on Gitea", statistics.median(ours[1:]), lfs, name, 3)
    yield ratio("the same, as each server's first call", ours[0], lfs, name, 3)
    least = ratio("one bare push from each of the 5 clones, in turn", statistics.median(bare), lfs, name, 3)
    yield Row(least.work, least.measured)
    here, there = (shown(statistics.median(party)) for party in zip(*cpu[1:], strict=True))
    yield Row("the CPU time of such a rush", f"{here} in the servers and their git, {there} in Gitea")


def _server(clone, agent):
    """It ends when its input is closed."""
    command, pipe = [POLARIS, "mcp", "--agent", agent], subprocess.PIPE
    return subprocess.Popen(command, cwd=clone.path, stdin=pipe, stdout=pipe, encoding="utf-8")


def _send(server, message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def _ask_all(servers, method, parameters):
    for server in servers:
        _send(server, {"id": time.monotonic_ns(), "method": method, "params": parameters})
    return [json.loads(server.stdout.readline())["result"] for server in servers]


def _rush(servers):
    began = time.perf_counter()
    results = _ask_all(servers, "tools/call", {"name": "assign", "arguments": {}})
    seconds = time.perf_counter() - began
    assert not any(result.get("isError") for result in results), results
    assert len({result["structuredContent"]["task"]["id"] for result in results}) == len(servers)
    return seconds


def _lock_all(clones, rush):
    commands = ((clones[n % CLONES].path, ["git", "lfs", "lock", f"file{rush}-{n}"]) for n in range(AGENTS))
    seconds, failed = all_at_once(commands)
    assert not failed
    return seconds


def _cpu_seconds(pids):
    """With that of the children which have ended."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)
