import time

from gitledger.system.backoff import Backoff


def test_pauses_grow_to_the_longest_and_start_again_after_a_reset():
    backoff = Backoff(1, 5)
    assert [backoff.next_pause() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.next_pause() == 1


def test_jitter_only_shortens_a_pause():
    pauses = {Backoff(4, jitter=0.5).next_pause() for _ in range(50)}
    assert len(pauses) > 1 and all(2 <= pause <= 4 for pause in pauses)


def test_no_pause_follows_the_last_try_or_outlasts_the_deadline(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert list(Backoff(1, factor=3).tries(3)) == [1, 2, 3]
    Backoff(60).sleep(deadline=time.monotonic() - 1)
    assert pauses == [1, 3, 0]
