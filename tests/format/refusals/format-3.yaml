# What format 3 refuses, beyond the scenes of the earlier formats. A scene that no longer holds gets `until: 2` there.
every diff is judged:
  after: branched
  events: [[lock, task-001, {fence: 18, files: [.polaris.toml]}]]
  cases:
  - [diff_not_weighed, 6, pr, task-001, !pull {}]
a diff after a plain init:
  after: every diff is judged
  events: [[pr, task-001, !pull {}]]
  cases:
  - [ok, ~, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
  - [diff_not_weighed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, paths: [.polaris.toml]}}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, diff: {head: h, tip: h, fork: f, change: h, holds: [], impact: {risk: HIGH, source: auto}}}}]
