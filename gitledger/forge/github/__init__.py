"""The `github` forge: GitHub, GitHub Enterprise and Gitea, through their APIs."""
