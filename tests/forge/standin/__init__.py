"""A local GitHub, for what Gitea does differently. `description.py` holds it to what GitHub publishes."""
