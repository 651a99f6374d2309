import gc
import os
import shutil

import jax
import pytest
from hypothesis import HealthCheck, Phase, settings

import jaxsim
from jaxsim.loading import locate

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share one GPU
gc.set_threshold(50_000)  # as the command does

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("JAXSIM_EXAMPLES", "20")),
    phases=[Phase.explicit, Phase.generate],  # a seed has no simpler form to shrink to
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # ahead of the selection by -m
def pytest_collection_modifyitems(items):
    """Where JAX has a GPU, every test of an engine runs on it. Some need a C compiler."""
    has_gpu = jax.default_backend() == "gpu"
    has_compiler = shutil.which(os.environ.get("CC", "cc").split()[0])
    for item in items:
        if (mark := item.get_closest_marker("slow_except")) and not any(
            text in item.callspec.id for text in mark.args
        ):
            item.add_marker("slow")
        compiles = "fused" in item.name or item.path.parent.name in (
            "compiler",
            "backends",
            "export",
        )
        if compiles and not has_compiler:
            item.add_marker(pytest.mark.skip(reason="needs a C compiler"))
        if has_gpu and "engine" in item.fixturenames:
            item.add_marker("gpu")
        elif not has_gpu and item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXSIM_CACHE", str(tmp_path_factory.mktemp("kernels")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=["scan", "fused"])
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def c172x():
    return jaxsim.load("c172x")


@pytest.fixture(scope="session")
def trainer():
    return jaxsim.load("trainer")


@pytest.fixture
def edited_trainer(tmp_path):
    """Copies the trainer. Each edit replaces a text of its main file by another."""

    def copy(*edits):
        path = shutil.copytree(locate("trainer").parent, tmp_path / "trainer") / "trainer.xml"
        for old, new in edits:
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new, 1))
        return path

    return copy


@pytest.fixture
def system(tmp_path):
    """Writes components into a file that declares the inputs t/a, t/b, t/c and t/flag."""

    def write(components, before="", attributes="", tag="system"):
        declared = "".join(f"<property>t/{name}</property>" for name in ("a", "b", "c", "flag"))
        path = tmp_path / "controls.xml"
        path.write_text(
            f'<{tag} name="test">{declared}{before}\n'
            f'<channel name="main" {attributes}>\n{components}\n</channel></{tag}>'
        )
        return path

    return write


@pytest.fixture
def jaxsim_command(capsys, tmp_path, monkeypatch):
    from jaxsim.cli import main  # the tests of the kernels run without pydantic

    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert exit.value.code == code, printed.err
        return printed

    return run
