"""A scripted model on loopback, which speaks enough of Anthropic's and OpenAI's APIs for the real agents.

`python model.py SCRIPT RECORD COMMAND…` serves while the command runs, and writes each request to RECORD. SCRIPT is a
JSON object: the first key that occurs in a request chooses a list of steps, and the number of tool results in the
request chooses the step. A step is `{"say": TEXT}`, `{"tool": NAME, "input": …}`, `{"hang": true}`, or
`{"status": 429}` with any `error` and `headers`. With `"cut": "limit"` a text ends at the limit on output, and with
`"cut": "stream"` its stream breaks off.
"""

import base64
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8471
"""It has a network of its own, so any port is free."""
TOKENS = {"input_tokens": 1000, "output_tokens": 100}


def web_token(name, expires):
    """Codex reads a token's claims, and does not check them."""
    claims = base64.urlsafe_b64encode(json.dumps({"sub": name, "exp": expires}).encode()).decode().rstrip("=")
    return f"e30.{claims}.dummy"


REFRESHED = {"access_token": web_token("refreshed", 2**32), "refresh_token": "dummy-second"}


def tool_results(request):
    """What each of the agent's tool calls has answered so far, as text."""
    if "messages" in request:
        blocks = [each for said in request["messages"] if isinstance(said["content"], list) for each in said["content"]]
        found = [each["content"] for each in blocks if each["type"] == "tool_result"]
    else:
        found = [each["output"] for each in request["input"] if each.get("type", "").endswith("_call_output")]
    return [each if isinstance(each, str) else "\n".join(part.get("text", "") for part in each) for each in found]


def anthropic_events(step, number):
    if "say" in step:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    reason = "end_turn" if "say" in step else "tool_use"
    if step.get("cut") == "limit":
        reason = "max_tokens"
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": TOKENS}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": TOKENS},
        {"type": "message_stop"},
    ]


def openai_events(step, number):
    if "say" in step:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step["say"]}]}
    else:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": step["tool"], "input": step["input"]}
    usage = {**TOKENS, "total_tokens": sum(TOKENS.values())}
    last = {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}
    if step.get("cut") == "limit":
        last["type"] = "response.incomplete"
        last["response"]["incomplete_details"] = {"reason": "max_output_tokens"}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": {"id": f"item_{number}", **item}},
        last,
    ]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/oauth/token":
            return self.reply(200, "application/json", json.dumps(REFRESHED))
        events = {"/v1/messages": anthropic_events, "/v1/responses": openai_events}.get(self.path.partition("?")[0])
        if events is None:
            return self.send_error(404)
        request = json.loads(text)
        self.server.requests.append({**request, "key": self.headers["x-api-key"] or self.headers["Authorization"]})
        steps = next((steps for key, steps in self.server.script.items() if key in text), [])
        step = next(iter(steps[len(tool_results(request)) :]), {"say": "Done."})
        if "hang" in step:
            threading.Event().wait()
        if "status" in step:
            error = step.get("error", {"type": "rate_limit_error", "message": "Try again later."})
            body = json.dumps({"type": "error", "error": error})
            return self.reply(step["status"], "application/json", body, step.get("headers"))
        sent = events(step, len(self.server.requests))
        if step.get("cut") == "stream":
            sent = [each for each in sent if not each["type"].endswith(("_stop", "message_delta", ".completed"))]
        stream = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in sent)
        return self.reply(200, "text/event-stream", "".join(stream))

    def reply(self, status, kind, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def main(script, record, *command):
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.script, server.requests = json.loads(Path(script).read_bytes()), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    status = subprocess.run(command).returncode
    Path(record).write_text(json.dumps(server.requests))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
