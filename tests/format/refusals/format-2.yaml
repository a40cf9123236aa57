# What format 2 refuses, besides all that format-1.yaml holds without `until: 1`. Add a line for each new rule.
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
