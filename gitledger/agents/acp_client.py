"""One turn of an agent that speaks the Agent Client Protocol.

This is a program of its own, which runs in the sandbox as the agent's parent. It reads the prompt from standard input,
and prints what happens as JSON lines, which `formats.Acp` reads. It offers the agent no files and no terminal.
"""

import asyncio
import contextlib
import json
import logging
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client import ClientSideConnection
from acp.connection import StreamEvent
from pydantic import ValidationError

from gitledger import __version__
from gitledger.agents.replies import Document
from gitledger.errors import InputError
from gitledger.sandbox.child import startable
from gitledger.sandbox.commands import CANCEL

_START_SECONDS = 180
_POLL_SECONDS = 0.2
_READING = ("read", "search", "think")
_WRITING = ("edit", "delete", "move")
_FINISHED = "TURN-FINISHED"
_SAY_SO = f"When you have finished, end your last message with the word {_FINISHED} on a line of its own."
_GO_ON = f"If anything is left to do, go on. {_SAY_SO} If nothing is left, say only that word."
_SAID_SO = re.compile(rf"^\W{{0,9}}{_FINISHED}\W{{0,9}}$", re.MULTILINE)
_SHELL_SYNTAX = re.compile(r"[;&|<>`$(){}\n\r]")


@dataclass(frozen=True)
class Orders:
    reviews: bool
    is_confined: bool
    session: str | None
    commands: Sequence[Sequence[str]]
    """What an agent outside the sandbox may run, with any more arguments."""

    def allow(self, call: schema.ToolCallUpdate) -> bool:
        """A tool of no known kind may be an MCP server's, which could act with a person's credentials."""
        if call.kind in _READING:
            return self.is_confined or _are_in_the_checkout(call.locations or [])
        if self.reviews:
            return False
        if self.is_confined:
            return call.kind in (*_WRITING, "execute", "fetch")
        if call.kind in _WRITING:
            return bool(call.locations) and _are_in_the_checkout(call.locations or [])
        return call.kind == "execute" and self._is_granted(_command_of(call))

    def _is_granted(self, line: str) -> bool:
        if line in map(shlex.join, self.commands):
            return True
        with contextlib.suppress(ValueError):
            words = shlex.split(line)
            return not _SHELL_SYNTAX.search(line) and any(words[: len(each)] == list(each) for each in self.commands)
        return False


class Client:
    """What the agent calls."""

    def __init__(self, orders: Orders) -> None:
        self.is_listening = False
        """A session that is loaded tells its whole past first."""
        self.is_cancelled = False
        self._orders = orders
        self._calls: dict[str, dict[str, Any]] = {}
        self._message: list[str] = []
        self._message_id: str | None = None
        self.last_message = ""
        self._said_it_has_finished = False
        self._status = ""
        """Only codex-acp gives one."""
        self._usage: dict[str, float] = {}

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self.is_listening:
            return
        if isinstance(update, schema.AgentMessageChunk):
            self._hear(update)
        elif isinstance(update, schema.UsageUpdate):
            self._count(update)
        elif isinstance(update, schema.ToolCallStart):
            self._known(update)
            self.report("tool", title=update.title, kind=update.kind)
        elif isinstance(update, schema.ToolCallProgress):
            self._known(update)
            _print("update", update=update.model_dump(mode="json", exclude_none=True))
        else:
            _print("update", update=update.model_dump(mode="json", exclude_none=True))

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Never for always, which the agent would write into its settings."""
        call = self._known(tool_call)
        by_kind = {option.kind: option for option in reversed(options)}
        chosen = by_kind.get("allow_once") if self._orders.allow(call) else None
        if chosen is None:
            self.report("denied", title=_command_of(call) or call.title or "a tool")
            chosen = by_kind.get("reject_once")
        if chosen is None or self.is_cancelled:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def observe(self, event: StreamEvent) -> None:
        """For what agents send beside the protocol, which the library leaves out."""
        message = Document(event.message)
        if status := message.text("params.update._meta.codex.threadStatus.type"):
            self._status = status
        if tokens := message.number("result.usage.totalTokens"):
            self._usage["turn_tokens"] = self._usage.get("turn_tokens", 0) + tokens
            _print("usage", **self._usage)

    @property
    def is_in_doubt(self) -> bool:
        """Many agents say `end_turn` after an error too, but no error says our word. A reviewer has its verdict."""
        return not (self._said_it_has_finished or self._status or self._orders.reviews)

    def report_stop(self, reason: str) -> None:
        """An agent that hides an error gives it as its last message, if at all."""
        if reason == "end_turn" and (self.is_in_doubt or self._status == "systemError"):
            _print("error", message=self.last_message)
        else:
            _print("stop", reason=reason)

    def report(self, event: str, **fields: object) -> None:
        """After the message that was under way."""
        self.end_message()
        _print(event, **fields)

    def end_message(self) -> None:
        text, times = _SAID_SO.subn("", "".join(self._message))
        self._said_it_has_finished |= times > 0
        if text := text.strip():
            _print("message", text=text)
            self.last_message = text
        self._message = []

    def _hear(self, chunk: schema.AgentMessageChunk) -> None:
        if chunk.message_id != self._message_id:
            self.end_message()
            self._message_id = chunk.message_id
        if isinstance(chunk.content, schema.TextContentBlock):
            self._message.append(chunk.content.text)

    def _count(self, update: schema.UsageUpdate) -> None:
        """Its `used` is the size of the context, and a cost in credits is no money."""
        if update.cost and update.cost.currency.upper() == "USD":
            self._usage["cost_usd"] = update.cost.amount
        if update.cumulative_usage:
            self._usage["tokens"] = update.cumulative_usage.total_tokens
        _print("usage", **self._usage)

    def _known(self, call: schema.ToolCallStart | schema.ToolCallUpdate) -> schema.ToolCallUpdate:
        """A later message on a call has only the fields that changed."""
        fields = self._calls.setdefault(call.tool_call_id, {})
        for name in ("title", "kind", "locations", "raw_input"):
            if (value := getattr(call, name)) is not None:
                fields[name] = value
        return schema.ToolCallUpdate(tool_call_id=call.tool_call_id, **fields)


def main(orders: Mapping[str, Any], command: Sequence[str]) -> int:
    # The library would log a traceback for each message that it does not know.
    logging.disable(logging.CRITICAL)
    prompt = sys.stdin.buffer.read().decode("utf-8", "replace")
    try:
        return asyncio.run(_take_turn(Orders(**orders), startable(command, os.environ), prompt))
    except (OSError, InputError) as error:
        print(f"cannot start {command[0]}: {error}", file=sys.stderr)
        return 127


async def _take_turn(orders: Orders, command: Sequence[str], prompt: str) -> int:
    """With no session nothing is printed, so the runner reads the agent's own complaint and its status."""
    client, trouble = Client(orders), None
    started = acp.spawn_agent_process(cast(acp.Client, client), *command, env=os.environ, observers=[client.observe])
    async with started as (agent, process):
        try:
            session = await asyncio.wait_for(_open_session(agent, orders.session), _START_SECONDS)
            client.is_listening = True
            client.report("session", session=session)
            reason = await _prompt(agent, client, session, prompt if orders.reviews else f"{prompt}\n{_SAY_SO}\n")
            if reason == "end_turn" and client.is_in_doubt:
                client.last_message = ""  # What it said while it worked is no error.
                reason = await _prompt(agent, client, session, _GO_ON)
            client.report_stop(reason)
        except acp.RequestError as error:
            trouble = _in_words(error)
            if client.is_listening or error.code == acp.RequestError.auth_required().code:
                client.report("error", code=error.code, message=trouble)
                return 1
        except ConnectionError:
            trouble = "it closed its output"
            with contextlib.suppress(TimeoutError):
                if status := await asyncio.wait_for(process.wait(), 2):
                    return status if status > 0 else 128 - status
        except TimeoutError:
            trouble = f"it opened no session in {_START_SECONDS} seconds"
        except ValidationError as error:
            trouble = f"its {error.title} is not as the protocol has it"
        finally:
            client.end_message()
    if trouble:
        print(f"no answer over the Agent Client Protocol: {trouble}", file=sys.stderr)
        return 1
    return 0


async def _open_session(agent: ClientSideConnection, earlier: str | None) -> str:
    us = schema.Implementation(name="git-polaris", version=__version__)
    hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=us)
    if hello.protocol_version != acp.PROTOCOL_VERSION:
        raise acp.RequestError(0, f"it speaks version {hello.protocol_version}, and not {acp.PROTOCOL_VERSION}")
    can, folder = hello.agent_capabilities or schema.AgentCapabilities(), os.getcwd()
    # The prompt has all that a new session needs.
    with contextlib.suppress(acp.RequestError):
        if earlier and can.session_capabilities and can.session_capabilities.resume:
            await agent.resume_session(session_id=earlier, cwd=folder, mcp_servers=[])
            return earlier
        if earlier and can.load_session:
            await agent.load_session(session_id=earlier, cwd=folder, mcp_servers=[])
            return earlier
    return (await agent.new_session(cwd=folder, mcp_servers=[])).session_id


async def _prompt(agent: ClientSideConnection, client: Client, session: str, prompt: str) -> str:
    """The reason why it stopped. Some agents answer a cancellation as if they had finished."""
    text = schema.TextContentBlock(type="text", text=prompt)
    answer = asyncio.create_task(agent.prompt(session_id=session, prompt=[text]))
    cancel = Path(os.environ["POLARIS_RUN"], CANCEL)
    while not answer.done():
        await asyncio.wait([answer], timeout=_POLL_SECONDS)
        if not answer.done() and not client.is_cancelled and cancel.exists():
            client.is_cancelled = True
            await agent.cancel(session_id=session)
    client.end_message()
    if client.is_cancelled:
        answer.exception()
        return "cancelled"
    return answer.result().stop_reason


def _print(event: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"type": f"acp.{event}", **fields}) + "\n")
    sys.stdout.flush()


def _in_words(error: acp.RequestError) -> str:
    """The message is often only "Internal error"."""
    details = error.data
    if isinstance(details, dict):
        details = details.get("message") or details.get("details") or json.dumps(details)
    return f"{error}: {details}" if details else str(error)


def _command_of(call: schema.ToolCallUpdate) -> str:
    """The protocol leaves a tool's input to the agent. Most call it `command`."""
    command = call.raw_input.get("command") if isinstance(call.raw_input, dict) else None
    if isinstance(command, list):
        return shlex.join(map(str, command))
    return command if isinstance(command, str) else ""


def _are_in_the_checkout(locations: Sequence[schema.ToolCallLocation]) -> bool:
    checkout = Path.cwd().resolve()
    paths = [Path(each.path).resolve() for each in locations]
    return all(path.is_relative_to(checkout) and not path.is_relative_to(checkout / ".git") for path in paths)
