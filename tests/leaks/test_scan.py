"""What the check before a push finds in commits."""

import pytest

from gitledger.errors import InputError
from gitledger.git.repository import Repository
from gitledger.leaks.scan import LARGEST, Scanner
from gitledger.runner import load_settings
from tests.leaks.made import password, private_key, token


def found(clone, base):
    return [str(each) for each in Scanner(Repository(clone.path), base).in_commits(clone.git("rev-parse", "HEAD"))]


def test_a_secret_is_named_by_its_place_in_whichever_commit(mac):
    base = mac.git("rev-parse", "HEAD")
    (mac.path / "wide.txt").write_bytes(f"\n{token()}".encode("utf-16"))
    (mac.path / "blob.bin").write_bytes(b"\0\xff\0" + token().encode())
    mac.commit({"a.py": f"\n\nkey = '{token()}'\n", f"{token()}.txt": "", ".gitattributes": "* -diff"})
    mac.commit({"a.py": ""}, f"Use {token()}")
    assert sorted(found(mac, base)) == [
        "a.py:3: a GitHub token",
        "blob.bin:1: a GitHub token",
        "the commit's message: a GitHub token",
        "the name of ***.txt: a GitHub token",
        "wide.txt:2: a GitHub token",
    ]


def test_what_a_merge_adds_of_its_own_is_found(mac):
    base = mac.git("rev-parse", "HEAD")
    side = mac.commit({"side.txt": "1"})
    mac.git("reset", "--hard", base)
    mac.commit({"own.txt": "1"})
    mac.git("merge", "--no-commit", side)
    mac.commit({"own.txt": token()})
    assert found(mac, base) == ["own.txt:1: a GitHub token"]


def test_what_the_base_holds_may_be_kept_moved_and_quoted(mac):
    key, old = private_key(), token()
    base = mac.commit({"key.pem": key, "a.py": f"{old}\n"})
    mac.git("mv", "key.pem", "moved.pem")
    mac.commit({"a.py": f"# new\n{old}\n", "b.py": f"KEY = {key!r}\nTOKEN = {old!r}\n"})
    assert found(mac, base) == []
    mac.commit({"moved.pem": private_key()})
    assert found(mac, base) == ["moved.pem:2: a private key"]


def test_only_the_base_names_test_keys_and_a_real_value_is_none(mac):
    secret = password()
    mac.write({".env": f"PASSWORD={secret}"})
    base = mac.commit({".gitignore": ".env", ".polaris.toml": '[run]\ncopy = [".env"]\ntest_keys = ["keys/*.pem"]'})
    mac.commit({".polaris.toml": '[run]\ntest_keys = ["**"]', "keys/a.pem": private_key(), "b.pem": private_key()})
    mac.commit({"keys/c.pem": secret})
    assert found(mac, base) == ["b.pem:2: a private key", "keys/c.pem:1: a value from .env"]


def test_a_machine_cannot_name_test_keys(mac):
    mac.git("config", "polaris.run.testKeys", "**")
    with pytest.raises(InputError, match="unknown key"):
        load_settings(mac.api(), for_landing=True)


def test_only_a_new_file_can_be_too_large(mac):
    large = "\0" * LARGEST
    base = mac.commit({"old.bin": large + "1", "edited.bin": large + "2"})
    mac.git("mv", "old.bin", "moved.bin")
    mac.commit({"edited.bin": large + "3", "new.bin": large + "4", "fits.bin": large})
    assert found(mac, base) == ["new.bin: a new file of over 10 MB that Git LFS does not take"]


def test_a_file_that_lfs_takes_may_be_large_and_may_hold_no_secret(mac):
    mac.git("lfs", "install", "--local")
    base = mac.commit({".gitattributes": "*.bin filter=lfs -text"})
    mac.commit({"large.bin": "\0" * (LARGEST + 1), "key.bin": token()})
    assert found(mac, base) == ["key.bin:1: a GitHub token"]
