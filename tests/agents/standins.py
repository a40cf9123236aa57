"""`python standins.py opencode|openclaw|acp` ends its turn in the way that its prompt names.

opencode's lines have the shape that version 1.19.5 printed against the scripted model. OpenClaw's errors were never
seen for real.
"""

import json
import os
import re
import sys
import time
from datetime import UTC, datetime


def emit(document, **options):
    print(json.dumps(document, **options), flush=True)


def ending_in(prompt):
    found = re.search(r"The ending is: ([\w ]+)", prompt)
    return found[1] if found else "finished"


def opencode():
    def event(kind, **fields):
        emit({"type": kind, "timestamp": int(time.time() * 1000) - 1, "sessionID": session, **fields})

    session = f"ses_{os.getpid()}"
    if "--session" in sys.argv:
        session = sys.argv[sys.argv.index("--session") + 1]
    ending, reason = ending_in(sys.stdin.read()), "stop"
    if ending == "not logged in":
        event("error", error={"name": "APIError", "data": {"message": "Refused.", "statusCode": 401}})
        sys.exit(1)
    if ending == "limited" and "--print-logs" in sys.argv:
        fields = 'message="stream error" providerID=anthropic small=false agent=build mode=primary'
        error = 'error.error="AI_APICallError: You have reached your usage limit."'
        print(f"timestamp={datetime.now(UTC).isoformat()} level=ERROR run=1 {fields} {error}", file=sys.stderr)
    if ending in ("limited", "hangs"):
        time.sleep(600)
    if ending == "denied":
        error = "The user rejected permission to use this specific tool call."
        event("tool_use", part={"tool": "bash", "state": {"input": {"command": "make tables"}, "error": error}})
        if not json.loads(os.environ["OPENCODE_CONFIG_CONTENT"])["experimental"]["continue_loop_on_deny"]:
            reason = "tool-calls"
    if ending == "cut short":
        reason = "length"
    event("text", part={"text": "Done."})
    if ending != "broken stream":
        event("step_finish", part={"reason": reason, "tokens": {"input": 1000, "output": 100}, "cost": 0.01})


def openclaw():
    ending = ending_in(sys.stdin.read())
    errors = {"limited": "API rate limit reached.", "not logged in": "No API key found.", "cut short": "Timed out."}
    if ending == "hangs":
        time.sleep(600)
    if ending in errors:
        status = "timeout" if ending == "cut short" else "error"
        emit({"ok": False, "status": status, "sessionId": "s1", "error": {"message": errors[ending]}}, indent=2)
        sys.exit(1)
    if ending != "broken stream":
        emit({"ok": True, "status": "ok", "sessionId": "s1", "final": "Done.", "usage": {"total": 1100}}, indent=2)


class Acp:
    ending = None

    def serve(self):
        print("Not every line is JSON.", flush=True)
        while line := sys.stdin.readline():
            call = json.loads(line)
            if "method" in call and "id" in call:
                answer = getattr(self, call["method"].rpartition("/")[2])(call["params"])
                emit({"jsonrpc": "2.0", "id": call["id"], **answer})

    def initialize(self, _):
        return {"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}

    def new(self, _):
        self.session, self.tokens = f"s{os.getpid()}", 1100
        return {"result": {"sessionId": self.session}}

    def load(self, given):
        self.session, self.tokens = given["sessionId"], 2200
        self.say("What was said before.")
        return {"result": {}}

    def prompt(self, given):
        is_asked_again = self.ending is not None
        ending = self.ending = self.ending or ending_in(given["prompt"][0]["text"])
        if ending in ("hides an error", "hides a limit"):
            self.say("Ran into this: " + ("429 Too Many Requests" if "limit" in ending else "the prompt is too long"))
            return {"result": {"stopReason": "end_turn"}}
        if ending == "not logged in":
            return {"error": {"code": -32000, "message": "Who are you?"}}
        if ending == "limited":
            return {"error": {"code": -32603, "message": "Internal error", "data": {"details": "Quota exceeded."}}}
        if ending == "broken stream":
            sys.exit()
        if ending == "hangs":
            self.wait_for(lambda message: message.get("method") == "session/cancel")
            self.say("I was cancelled.")
            return {"result": {"stopReason": "end_turn"}}
        if ending == "denied":
            assert self.ask("execute", "make all") == "allow_once"
            assert self.ask("other", "make tables") == "reject_once"
        self.say("Do")
        self.say("ne.")
        if ending != "forgets the word" or is_asked_again:
            self.say("\n**" + re.search(r"with the word (\S+)", given["prompt"][0]["text"])[1] + "**")
        self.update("usage_update", used=1, size=9, cumulativeUsage={"totalTokens": self.tokens})
        return {"result": {"stopReason": "max_tokens" if ending == "cut short" else "end_turn"}}

    def ask(self, kind, title):
        self.update("tool_call", toolCallId=title, title=title, kind=kind)
        kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
        options = [{"optionId": each, "name": each, "kind": each} for each in kinds]
        asked = {"sessionId": self.session, "toolCall": {"toolCallId": title}, "options": options}
        emit({"jsonrpc": "2.0", "id": title, "method": "session/request_permission", "params": asked})
        return self.wait_for(lambda message: message.get("id") == title)["result"]["outcome"]["optionId"]

    def wait_for(self, is_wanted):
        return next(filter(is_wanted, map(json.loads, sys.stdin)))

    def say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def update(self, what, **fields):
        told = {"sessionId": self.session, "update": {"sessionUpdate": what, **fields}}
        emit({"jsonrpc": "2.0", "method": "session/update", "params": told})


if __name__ == "__main__":
    if "--no-such-option" in sys.argv:
        sys.exit("unknown option")
    {"opencode": opencode, "openclaw": openclaw, "acp": Acp().serve}[sys.argv[1]]()
