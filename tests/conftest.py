import json
from typing import NamedTuple

import pytest
import samples

from eigenpack._kernels import native


@pytest.fixture(params=native.supported_kernels())
def kernels(request):
    """Runs a test once for each instruction set that this processor has."""
    before = native.selected_kernels()
    native.select_kernels(request.param)
    yield request.param
    native.select_kernels(before)


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from eigenpack._cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        ran = Ran(ended.value.code, *capsys.readouterr())
        assert bool(ran.code) == fails, ran.err
        return ran

    return run


@pytest.fixture(scope="session")
def sentence_model(tmp_path_factory):
    return samples.sentence_model(tmp_path_factory.mktemp("model"))
