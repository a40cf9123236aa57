"""Memos: what agents and people note during a day, kept out of every gate and context until someone promotes it."""

from gitledger.memory.notebook import Memo, Notebook
from gitledger.memory.promotion import Promotion, promote_to_docs, promote_to_issue

__all__ = ["Memo", "Notebook", "Promotion", "promote_to_docs", "promote_to_issue"]
