"""The first release's manual named three modules under `gitledger.rules`. They are now in `gitledger.format`."""

import sys

from gitledger.format import events, models
from gitledger.rules import gates

__all__ = ["events", "gates", "models"]

sys.modules.update({f"{__name__}.events": events, f"{__name__}.models": models})
