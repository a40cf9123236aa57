"""Coding agents: how a turn is started, what it is told, and how its ending is read."""
