"""The first release's manual named three modules under `gitledger.rules`. They are now in `gitledger.format`."""

import sys

from gitledger.format import events, gates, models

__all__ = ["events", "gates", "models"]

sys.modules.update({f"{__name__}.{name}": globals()[name] for name in __all__})
