# What format 3 refuses, besides all that the earlier files hold without an `until`. Never change or remove a case.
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
acceptance tests:
  after: empty
  events:
  - [register, ~, !task {acceptance: [{path: t.py, base64: ""}]}]
  - [register, ~, !task {}]
  - [assign, task-002, {}]
  cases:
  - [ok, ~, edit, task-001, {acceptance: []}]
  - [acceptance_outdated, ~, edit, task-001, {acceptance: [], acceptance_edits: 1}]
  - [ok, ~, edit, task-002, {acceptance: [{path: t.py, base64: ""}]}]
  - [bad_acceptance, ~, register, ~, !task {acceptance: [{path: t.py, base64: "?"}]}]
  - [bad_acceptance, ~, register, ~, !task {acceptance: [{path: ../t.py, base64: ""}]}]
  - [bad_acceptance, ~, register, ~, !task {acceptance: [{path: /t.py, base64: ""}]}]
  - [bad_acceptance, ~, register, ~, !task {acceptance: [{path: .GIT/config, base64: ""}]}]
  - [bad_acceptance, ~, register, ~, !task {acceptance: [{path: t, base64: ""}, {path: T/a, base64: ""}]}]
  - [too_large, ~, register, ~, !task {acceptance: !numbered [{path: "t{}", base64: ""}, 101]}]
  - [too_large, ~, register, ~, !task {acceptance: [{path: t.py, base64: !times [AAAA, 333334]}]}]
commented:
  after: in review
  events: [[comments, task-001, {comments: [&said {source: 2/1, by: "@sam", text: Wait., time: t}]}]]
  cases:
  - [ok, ~, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
  - [bad_event, ~, comments, task-001, {comments: [], own_removal: 2/1}]
  - [too_large, ~, comments, task-001, {comments: !times [[*said], 26]}]
  - [no_branch, 5, comments, task-012, {comments: [*said]}]
closed by a person:
  after: branched
  events:
  - [pr_closed, task-001, &closed {fact: {branch: fix/issue-1-a, base: main, head: h, commits: 1, number: 1, state: closed}}]
  cases:
  - [parked, ~, assign, task-001, {}]
  - [pull_changed, ~, pr_closed, task-001, *closed]
a machine's trouble:
  after: empty
  cases:
  - [ok, ~, machine, ~, {trouble: {part: agent, reason: r}}]
  - [ok, ~, machine, ~, {}]
  - [too_large, ~, machine, ~, {trouble: {part: agent, reason: !times [r, 1001]}}]
corrected:
  after: in review
  events: [[edit, task-001, {description: Other.}]]
  cases:
  - [not_claimed, 4, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
  - [claim_lost, 4, pr, task-001, !pull {}]
a revert is ordered:
  after: merged
  events:
  - [done, task-001, {fact: {issue_closed: true}}]
  - [order_revert, task-001, {revision: 1, reason: r}]
  - [register, ~, !task {depends_on: [task-001]}]
  cases:
  - [not_done, ~, order_revert, task-012, {revision: 2, reason: r}]
  - [revert_outdated, ~, order_revert, task-001, {revision: 1, reason: r}]
  - [revert_outdated, ~, take_order, task-002, {undoes: {task: task-001, start: s, commit: c, risk: LOW}}]
