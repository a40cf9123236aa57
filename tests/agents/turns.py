"""`python turns.py AGENT PROMPT…` in a clone takes one turn for each prompt in the sandbox, with no task.

It prints how each ended. The turn "cut short" gets another, with the prompt "go on". The prompt "cannot start" gives
the agent an option that it does not know.
"""

import json
import sys
from contextlib import suppress
from functools import partial

from gitledger import Polaris
from gitledger.agents.presets import variables_of
from gitledger.agents.roster import Conversation, Roster
from gitledger.agents.turns import TurnFailed
from gitledger.checkout.store import Checkouts
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.log import Log

SILENCE = 3


def ending(box, agent, prompt):
    turns, roster, given = [], Roster(), box.folder / "prompt"
    # Under load, an agent can take longer than that to start.
    silence = SILENCE if prompt == "hangs" or (prompt, agent.preset) == ("limited", "opencode") else 0
    conversation = Conversation(roster, box, [], silence, turns.append, lambda _: None)

    def start(text, program):
        given.write_text(f"The ending is: {text}.")
        return box.run(program, variables_of(program), stdin=given)

    with suppress(TurnFailed):
        if conversation.turn([agent], partial(start, prompt)).end.can_go_on and prompt == "cut short":
            conversation.turn([agent], partial(start, "go on"))
    first, last = turns[0], turns[-1]
    return {
        "ends": [turn.end for turn in turns],
        "denied": first.denied,
        "summary": last.reply.summary,
        "tokens": last.reply.tokens,
        "resumed": first.reply.session is not None and first.reply.session == last.reply.session,
        "rests": roster.wait_for([agent]),
        "output": first.exit.output[-3000:],
    }


def main(agent, *prompts):
    polaris = Polaris()
    settings, base = polaris.run_settings(agent=agent), polaris.base_commit()
    broken = polaris.run_settings(agent=f"{agent} --no-such-option").agent
    checkouts = Checkouts(polaris.session.location, "work")
    worktree = checkouts.create(checkouts.folder(None) / "turns", "turns", base, base, "tester", settings)
    log = Log(polaris.repository.home / "turns/output.log", 20)
    log.path.parent.mkdir()
    box = Sandbox(worktree.walls, settings.access_for, log, 100, lambda _: None, lambda: None)
    agents = {"cannot start": broken}
    print(json.dumps({prompt: ending(box, agents.get(prompt, settings.agent), prompt) for prompt in prompts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
