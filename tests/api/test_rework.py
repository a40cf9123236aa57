import pytest

from gitledger import InputError, Refused
from gitledger.api import rework
from gitledger.format import notes
from tests.support.memory import MemoryLedger


def to_review(clone, task, text, agent="codex"):
    polaris = clone.api(agent=agent)
    polaris.assign(task.id)
    clone.commit({"src/auth.py": text})
    return polaris.pr(task.id, create=True)


@pytest.fixture
def task(mac):
    return to_review(mac, mac.start_task("src/auth.py"), "first\n")


def test_a_returned_task_is_anyones_and_needs_a_new_head(mac, linux, task):
    back = linux.run("rework", task.id, "--note", "Use a constant.")["task"]
    assert (back["state"], back["claim"], back["branch"]) == ("ready", None, task.branch)
    assert back["pull_request"]["head"] == task.pull_request.head
    assert [(note["kind"], note["text"]) for note in back["notes"]] == [("rework", "Use a constant.")]
    assert "| Use a constant." in linux.text("status", task.id).stdout

    other = linux.api(agent="claude")
    other.assign(task.id)
    with pytest.raises(Refused) as refusal:
        other.pr(task.id)
    assert refusal.value.code == "head_returned"
    linux.git("fetch", "--quiet")
    linux.git("switch", "--quiet", task.branch)
    assert to_review(linux, task, "second\n", "claude").state == "reviewing"
    assert other.merge(task.id, integrate=True).state == "done"


def test_a_task_that_keeps_coming_back_goes_to_a_person(mac, task):
    for attempt in range(3):
        assert mac.api().rework(task.id, "No.").state == "ready"
        to_review(mac, task, f"attempt {attempt}\n")
    parked = mac.api().rework(task.id, "Still no.")
    assert parked.next.needs_person and "returned 4 times" in parked.next.reason
    mac.api().unpark(task.id)
    to_review(mac, task, "last\n")
    assert mac.api().rework(task.id, "No.").state == "ready"


def test_old_news_does_not_return_newer_work(mac, task):
    session = mac.api().session
    stale = session.snapshot().state.task(task.id)
    to_review(mac, task, "second\n")
    with pytest.raises(Refused) as refusal:
        rework.send_back(session, stale, "checks", "failed", stale.pr.head)
    assert refusal.value.code == "head_changed"


def test_any_output_fits_in_a_note_without_its_tokens(mac, task):
    session = mac.api().session
    found = session.snapshot().state.task(task.id)
    output = f"make failed\n\0\udc80 ghp_{'a' * 36}\n" + "noise\n" * 9000 + "the end"
    (note,) = rework.send_back(session, found, "checks", output, found.pr.head).notes
    assert note.text.startswith("make failed\n") and note.text.endswith("the end")
    assert "ghp_" not in note.text


def test_a_task_keeps_its_newest_notes_and_no_blank_one():
    ledger = MemoryLedger()
    task = ledger.register()
    for number in range(notes.KEPT + 2):
        ledger.submit(notes.AddNote(str(number)), task)
    assert [note.text for note in ledger.task(task).notes] == [str(each + 2) for each in range(notes.KEPT)]
    for text in (" \n", "x" * (notes.LENGTH + 1)):
        with pytest.raises(InputError):
            ledger.submit(notes.AddNote(text), task)


def test_format_1_has_no_notes():
    ledger = MemoryLedger(format=1)
    with pytest.raises(Refused, match="needs format 2"):
        ledger.submit(notes.AddNote("Hello"), ledger.register())
