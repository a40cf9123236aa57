"""What follows from a state but binds nobody: what a task waits for, and which goes first."""
