# What format 2 refuses, besides all that format-1.yaml holds without `until: 1`. Never change or remove a case.
format 2 bounds:
  after: planned
  cases:
  - [bad_upgrade, ~, upgrade, ~, {format: 2}]
  - [bad_event, ~, upgrade, ~, {format: 99}]
  - [bad_event, ~, barrier, ~, {}, {time: "2027-01-15T08:00:00Z"}]
  - [bad_event, ~, barrier, ~, {}, {time: "2027-01-15T24:00:00.000Z"}]
  - [ok, ~, register, ~, !task {files: [!times ["*a", 16], !times ["?", 161]]}]
  - [too_large, ~, register, ~, !task {files: [&stars !times ["*a", 17]]}]
  - [too_large, ~, register, ~, !task {files: [!times ["?", 162]]}]
  - [too_large, ~, edit, task-001, {files: [*stars]}]
  - [too_large, ~, assign, task-001, {files: [*stars]}]
  - [too_large, ~, policy, ~, !policy {revision: 2, shared_paths: [*stars]}]
  - [bad_path, ~, register, ~, !task {files: ["\U000105D2\u0307"]}]
  - [bad_value, ~, edit, task-001, {extra: {Priority: 1}}]
  - [bad_value, ~, edit, task-001, {extra: {a: 9007199254740993}}]
  - [bad_value, ~, edit, task-001, {extra: {a: [[[[[1]]]]]}}]
  - [too_large, ~, barrier, ~, {}, {extra: {a: !times [a, 16384]}}]
format 2 claims:
  after: branched
  events: [[lock, task-001, {fence: 18, files: ["\u0264"]}]]
  cases:
  - [lock_conflict, 4, lock, task-012, {fence: 20, files: ["\uA7CB"]}]
  - [ok, ~, branch, task-001, {fence: 18, branch: "fix/issue-1-\U00031350"}]
  - [bad_branch_name, 5, branch, task-001, {fence: 18, branch: "fix/issue-1-\U000323B0"}]
  - [tasks_in_flight, ~, policy, ~, !policy {revision: 2, base: fix/issue-1-a}]
unattended:
  after: branched
  events:
  - [policy, ~, !policy {revision: 2, approve_at: landing, auto_lock: true, locks_in_review: free, risk_floors: {ci/: HIGH}}]
  - [lock, task-001, {fence: 18, files: [ci/run]}]
  cases:
  - [diff_not_weighed, 6, pr, task-001, !pull {}]
  - [diff_not_weighed, 6, pr, task-001, !pull {head: i, diff: &low {head: h, tip: h, fork: f, change: one, impact: {risk: LOW, source: auto}}}]
  - [no_pull_request, 6, diff, task-001, {diff: *low, follows: ~}]
  - [no_pull_request, 6, approve_diff, task-001, {digest: d}]
  - [ok, ~, release, task-001, {fence: 18, files: [held.py], work: !times [a, 40]}]
  - [bad_event, ~, release, task-001, {fence: 18, files: [held.py], work: --upload-pack}]
  - [path_outside_repository, ~, release, task-001, {fence: 18, files: [../a]}]
  - [too_large, ~, release, task-001, {fence: 18, files: [*stars]}]
  - [no_tasks, ~, split, task-001, {fence: 18, tasks: []}]
  - [cycle, 2, split, task-001, {fence: 18, tasks: [{title: t, description: d, depends_on: ["entry:0"]}]}]
  - [not_holder, 4, split, task-001, {tasks: [{title: t, description: d}]}, {agent: other}]
a harmless diff:
  after: unattended
  events: [[pr, task-001, !pull {diff: *low}]]
  cases:
  - [ok, ~, lock, task-012, {fence: 20, files: [ci/run]}]
  - [ok, ~, merge, task-001, {fence: 18, fact: {head: h, commit: c, diff: *low}}]
  - [diff_not_weighed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, paths: [ci/run], diff: *low}}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, diff: &high {<<: *low, impact: {risk: HIGH, source: auto}}}}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, diff: {<<: *low, impact: {risk: UNKNOWN, source: auto}}}}]
  - [head_changed, 7, diff, task-001, {diff: *high, follows: another}]
a dangerous diff, after policy has gone back:
  after: a harmless diff
  events:
  - [diff, task-001, {diff: *high, follows: one}]
  - [policy, ~, !policy {revision: 3}]
  cases:
  - [approval_outdated, 7, approve_diff, task-001, {digest: d}]
  - [approval_needed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c, diff: *low}}]
  - [diff_not_weighed, 7, merge, task-001, {fence: 18, fact: {head: h, commit: c}}]
in review, with notes:
  after: branched
  events: [[pr, task-001, !pull {}]]
  cases:
  - [ok, ~, rework, task-001, &back {fence: 18, recorded: h, head: h, reason: r, notes: [{kind: review, by: b, text: t}]}]
  - [head_changed, 7, rework, task-001, {<<: *back, recorded: older}]
  - [head_changed, 7, rework, task-001, {<<: *back, fence: 17}]
  - [bad_event, ~, rework, task-001, {<<: *back, notes: []}]
  - [bad_text, ~, note, task-001, {text: " "}]
  - [finished, ~, note, task-010, {text: t}]
  - [ok, ~, stall, task-001, &stall {head: h, stall: {code: c, reason: r, node: n}}]
  - [head_changed, 7, stall, task-001, {<<: *stall, head: older}]
  - [not_holder, 4, ask, task-001, {text: t}, {agent: other}]
  - [no_question, ~, answer, task-001, {question: 1, text: t}]
returned:
  after: in review, with notes
  events: [[rework, task-001, *back], [assign, task-001, {}]]
  cases:
  - [head_returned, 6, pr, task-001, {fence: 23, fact: {branch: fix/issue-1-a, base: main, head: h, commits: 1}}]
asked:
  after: branched
  events: [[ask, task-009, {text: t}], [ask, task-001, {fence: 18, text: t, keeps_claim: true}]]
  cases:
  - [question, ~, unpark, task-009, {}]
  - [question, ~, ask, task-009, {text: other}]
  - [question, ~, assign, task-001, {takeovers: [{task: task-001, fence: 18, renewed_at: "2027-01-15T08:00:00.000Z"}]}, {time: "2028-01-15T08:00:00.000Z"}]
  - [question_changed, ~, answer, task-009, {question: 22, text: t}]
  - [ok, ~, answer, task-009, {question: 21, text: t}]
paused:
  after: planned
  events: [[pause, ~, {revision: 1, reason: r}]]
  cases:
  - [paused, 4, assign, task-001, {}]
  - [pause_changed, ~, resume, ~, {revision: 1}]
  - [ok, ~, resume, ~, {revision: 2}]
format 2 accepting:
  after: in review
  cases:
  - [ok, ~, accept, task-001, &accepted {commit: c, head: h, reason: why}]
  - [ok, ~, accept, task-002, *accepted]
  - [too_large, ~, accept, task-001, {commit: !times [c, 5000], head: h, reason: why}]
format 2 accepted:
  after: in review
  events: [[accept, task-001, *accepted]]
  cases:
  - [merged, ~, accept, task-001, *accepted]
reverts:
  after: merged
  events: [[done, task-001, {fact: {issue_closed: true}}]]
  cases:
  - [not_done, ~, revert, task-012, {commit: c}]
  - [ok, ~, revert, task-001, {commit: c}]
  - [too_large, ~, revert, task-001, {commit: !times [c, 9999]}]
