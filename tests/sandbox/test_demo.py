from gitledger.demo.stage import Stage
from gitledger.git.repository import Repository
from gitledger.sandbox import confine, walls


def test_the_demo_switches_the_sandbox_off_only_where_there_is_none_and_says_so(tmp_path, monkeypatch):
    def write_files(clone):
        clone.mkdir(parents=True)
        (clone / "file").touch()

    for why in (None, "this system has none"):
        monkeypatch.setattr(confine, "why_missing", lambda why=why: why)
        said, folder = [], tmp_path / str(why)
        stage = Stage(folder, said.extend)
        stage.build(write_files)
        stage.close()
        assert walls.is_on(Repository(folder / "linux")) == (why is None)
        assert any("without a sandbox" in line for line in said) == (why is not None)
