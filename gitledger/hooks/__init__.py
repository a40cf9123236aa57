"""The git hooks, the pre-edit hook and the CI workflow: gates 4 and 5, enforced where the work happens."""
