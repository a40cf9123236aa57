# These run the git polaris on PATH, so that the hooks and the commands are always of one version.
- id: polaris-commit-msg
  name: git polaris (branch name and file locks)
  description: Refuse a commit on a misnamed branch, or of a path that its task has not locked.
  entry: git-polaris hook commit-msg
  language: system
  stages: [commit-msg]
  always_run: true
  minimum_pre_commit_version: "3.2.0"
- id: polaris-pre-push
  name: git polaris (branch name and file locks)
  description: Refuse a push to a misnamed branch, or of a path that its task has not locked.
  entry: git-polaris hook pre-push
  language: system
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: "3.2.0"
