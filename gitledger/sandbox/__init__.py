"""The only place that starts a command which is not ours: an agent, a check, `setup`, a hook of the user."""
