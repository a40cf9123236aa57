from gitledger import Polaris
from gitledger.context import attach, build_context
from tests.support.world import LEDGER


def test_every_machine_gets_the_same_bytes_from_references(world, mac):
    mac.commit({"src/auth.py": "def login(user):\n\treturn '認証'\n"})
    mac.git("push", "--quiet")
    task = mac.start_task("src/auth.py").id
    reply = mac.run(
        "attach", task, "--file", "src/auth.py::login", "--section", "docs/guide.md#guide", "--url", "https://example.com/a"
    )  # fmt: skip
    assert [each["kind"] for each in reply["task"]["attachments"]] == ["url", "section", "symbol"]
    assert world.git("grep", "認証", LEDGER, check=False).returncode == 1

    mac.commit({"src/auth.py": "not pushed"})
    world.git("config", "uploadpack.allowFilter", "true")
    thin = world.clone("thin", "--depth=1", "--filter=blob:none", "--no-checkout", url=world.remote.as_uri())
    here = mac.run("context", task)["context"]
    assert thin.run("context", task, env={"LC_ALL": "C", "TZ": "Asia/Tokyo"})["context"] == here
    assert "2| \treturn '認証'" in here["text"]
    assert mac.text("context", task).stdout == here["text"]
    assert [each["status"] for each in here["attachments"]] == ["unchecked", "current", "current"]
    assert here["omitted"] == []
    assert build_context(mac.api(), task, at="HEAD").attachments[2].status == "gone"


def test_one_bad_reference_attaches_nothing(world, mac):
    task = mac.ready_task("src/auth.py")
    mac.write({"local.py": ""})
    tip = world.tip()
    reply = mac.run("attach", task, "--file", "src/auth.py", "--file", "local.py", exit=2)
    assert reply.error["message"] == "local.py is not on the base branch"
    assert (reply["effect_dispatched"], world.tip()) == (False, tip)


def test_attaching_again_clears_the_flag_and_detaching_removes_the_source(mac):
    task = mac.ready_task("src/auth.py")
    in_src = Polaris(mac.path / "src")
    attach(in_src, task, files=["cart.py::total", "cart.py:1"])
    mac.commit({"src/cart.py": "from src.auth import login\ndef total(items): ...\n"})
    mac.git("push", "--quiet")
    assert [each.status for each in build_context(in_src, task).attachments] == ["changed", "current"]
    attach(in_src, task, files=["cart.py::total"])
    assert [each.status for each in build_context(in_src, task).attachments] == ["current", "current"]
    assert mac.run("detach", task, "src/cart.py::total", exit=2).error["code"] == "ambiguous_attachment"
    assert mac.run("detach", task, ".\\src\\Cart.py")["task"]["attachments"] == []
    assert mac.run("detach", task, "src/cart.py", exit=2).error["code"] == "not_attached"


def test_a_short_budget_lists_what_it_left_out(mac):
    task = mac.ready_task("src/")
    context = mac.run("context", task, "--lines", 14)["context"]
    assert len(context["text"].splitlines()) <= 14
    assert {"src/auth.py", "src/cart.py"} <= {each["source"] for each in context["omitted"]}
    assert mac.run("context", task, "--lines", 0, exit=2).error["code"] == "bad_budget"
