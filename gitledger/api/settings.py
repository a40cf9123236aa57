"""Policy values as people type them."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Literal

from gitledger.api import names
from gitledger.errors import InputError
from gitledger.format import codec, paths
from gitledger.format.policy import Policy, check_policy
from gitledger.system.textfile import read_text

How = Literal["set", "add", "remove"]
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_DEFAULTS = {key: value for key, value in vars(Policy()).items() if key != "revision"}


def changed(policy: Policy, typed_key: str, value: object, how: How) -> Policy:
    """The policy with one key changed. `value` is a Python value, or the words that stand for one."""
    key = _key(typed_key)
    old, new = getattr(policy, key), _parse(key, value, how)
    if how != "set" and not isinstance(old, tuple | dict):
        raise InputError("bad_policy", f"policy {key} is not a list", f"git polaris policy set {key} VALUE")
    if how == "add":
        new = {**old, **new} if isinstance(old, dict) else list(dict.fromkeys([*old, *new]))
    elif how == "remove":
        if missing := [item for item in new if item not in old]:
            raise InputError("bad_policy", f"policy {key} does not hold {missing[0]!r}", "git polaris policy")
        kept = [item for item in old if item not in new]
        new = {item: old[item] for item in kept} if isinstance(old, dict) else kept
    try:
        result = codec.validate(Policy, json.dumps({**codec.plain(policy), key: new}))
    except ValueError as error:
        raise InputError("bad_policy", f"policy {error}", "git polaris policy shows the current values") from None
    check_policy(result)
    return policy if result == policy else replace(result, revision=policy.revision + 1)


def _key(typed: str) -> str:
    key = names.tidy(typed).replace("-", "_")
    if key not in _DEFAULTS:
        nearest = get_close_matches(key, _DEFAULTS, n=1, cutoff=0)[0]
        raise InputError("bad_policy", f"policy has no key {typed!r}; the nearest is {nearest}", "git polaris policy")
    return key


def _parse(key: str, value: object, how: How) -> Any:
    default = _DEFAULTS[key]
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, Sequence) or not all(isinstance(word, str) for word in words):
        return value
    text = " ".join(words).strip()
    if isinstance(default, bool):
        return _TRUTH.get(text.lower(), text)
    if isinstance(default, int):
        return _whole(text)
    if not isinstance(default, tuple | dict):
        return None if default is None and text.lower() in ("", "null", "none") else text
    items = _items(key, words, text)
    if key == "risk_floors" and how != "remove":
        pairs = [item.rpartition("=")[::2] for item in items]
        if not all(path for path, _ in pairs):
            raise InputError("bad_policy", "policy risk_floors takes PATH=RISK", "for example 'migrations/**=HIGH'")
        return {paths.normalise(path.strip()): names.risk(risk) for path, risk in pairs}
    if key in ("shared_paths", "risk_floors"):
        return [paths.normalise(item) for item in items]
    return [_whole(item) for item in items] if key.endswith("_thresholds") else items


def _items(key: str, words: Sequence[str], text: str) -> list[str]:
    if re.match(r'\[\s*["\d\]]|\{\s*["}]', text):
        try:
            data = json.loads(text)
        except ValueError as error:
            raise InputError("bad_policy", f"policy {key}: not valid JSON ({error})", "check the quotes") from None
        return [f"{path}={risk}" for path, risk in data.items()] if isinstance(data, dict) else list(map(str, data))
    if key == "approvers":
        # A key line has spaces in it, so unquoted it arrives as several words.
        words = [text] if re.fullmatch(r"(ssh|ecdsa|sk)-\S+", words[0] if words else "") else words
        words = [_keys_in(path) if os.path.isfile(path := os.path.expanduser(word)) else word for word in words]
    separator = r"\n|,(?=\s*(?:@|ssh-|ecdsa-|sk-))" if key == "approvers" else r"[\n,]"
    return [item.strip() for word in words for item in re.split(separator, word) if item.strip()]


def _keys_in(path: str) -> str:
    """An empty file must not pass for an empty list, which lets anyone approve."""
    if not (text := read_text(path)).strip():
        raise InputError("bad_policy", f"policy approvers: {path} is empty", "give a public key's file, ending in .pub")
    return text


def _whole(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
