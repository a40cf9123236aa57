"""An unreliable link between a clone and the remote, made of wrappers around git's real server programs."""

import os
import time
from collections import Counter

RECEIVE = """\
link="{link}"
[ -e "$link/down" ] && echo "connection refused" >&2 && exit 1
[ -e "$link/silent" ] && exec sleep 600
echo >> "$link/connections"
for next in "$link"/planned/*; do
    if read -r fault 2>/dev/null < "$next" && rm "$next" 2>/dev/null; then
        exec git -c core.hooksPath="$link/$fault" receive-pack "$@"
    fi
done
exec git receive-pack "$@"
"""
UPLOAD = """\
link="{link}"
[ -e "$link/down" ] && echo "connection refused" >&2 && exit 1
[ -e "$link/silent" ] && echo >> "$link/unanswered" && exec sleep 600
exec git upload-pack "$@"
"""
_WHEN_APPLIED = '[ "$1" = committed ] || exit 0\n'
_MET = 'echo {fault} >> "{link}/met"\n'
_HANG_UP = "kill -9 $PPID\n"
_CUT = 'touch "{link}/down"\n'
# It outlives the client, as a push does that a server has received but not yet applied.
_HOLD = 'touch "{link}/held"\nfor _ in $(seq 3000); do [ -e "{link}/go" ] && break; sleep 0.05; done\n'
FAULTS = {
    "lose-reply": ("reference-transaction", _WHEN_APPLIED + _MET + _HANG_UP),
    "lose-reply-and-link": ("reference-transaction", _WHEN_APPLIED + _MET + _CUT + _HANG_UP),
    "lose-request": ("pre-receive", _MET + _HANG_UP),
    "lose-request-and-link": ("pre-receive", _MET + _CUT + _HANG_UP),
    "delay": ("pre-receive", _MET + "sleep 2\n"),
    "hold": ("pre-receive", _MET + _HOLD),
}


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}", newline="\n")
    path.chmod(0o755)
    return path


def wait_until(condition, seconds=120, pause=0.03):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


class Network:
    def __init__(self, world, clone):
        self.folder = world.path / f"{clone.path.name}.link"
        (self.folder / "planned").mkdir(parents=True)
        for key, text in (("receivepack", RECEIVE), ("uploadpack", UPLOAD)):
            clone.git("config", f"remote.origin.{key}", script(self.folder / key, text.format(link=self.folder)))
        for fault, (hook, text) in FAULTS.items():
            script(self.folder / fault / hook, text.format(link=self.folder, fault=fault))

    def next_pushes(self, *faults):
        """Each of the next pushes meets one of these `FAULTS`."""
        for fault in faults:
            draft = self.folder / "draft"
            draft.write_text(f"{fault}\n")
            draft.rename(self.folder / "planned" / str(time.monotonic_ns()).zfill(20))

    def cut(self):
        (self.folder / "down").touch()

    def fall_silent(self):
        (self.folder / "silent").touch()

    def mend(self):
        for name in ("down", "silent"):
            (self.folder / name).unlink(missing_ok=True)

    def remove(self):
        """From now on the link is sound, whatever was planned or is under way."""
        for key, program in (("receivepack", "receive-pack"), ("uploadpack", "upload-pack")):
            os.replace(script(self.folder / "draft", f'exec git {program} "$@"\n'), self.folder / key)

    def seconds_down(self):
        try:
            return time.time() - (self.folder / "down").stat().st_mtime
        except FileNotFoundError:
            return 0

    def wait_for_held_push(self):
        wait_until((self.folder / "held").exists)

    def let_go(self):
        (self.folder / "go").touch()

    def pushes(self):
        """How many pushes have reached the remote."""
        return len(self._lines("connections"))

    def unanswered_fetches(self):
        return len(self._lines("unanswered"))

    def faults_met(self):
        return Counter(self._lines("met"))

    def _lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []
