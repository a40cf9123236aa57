"""The folders in which agents work and checks run. Each is a repository of its own, beside the clone."""
