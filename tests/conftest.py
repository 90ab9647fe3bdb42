import ctypes
import gc
import platform

import pytest
import torch
from transformers import BertConfig, BertModel

import uqlit
from tiny import save_model, tiny_model
from uqlit.cli import main


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test touches the user's cache, key or server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UQLIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("UQLIT_DTYPE", "float32")  # the same numbers on every CPU
        patch.delenv("OPENAI_API_KEY", raising=False)
        patch.delenv("OPENAI_BASE_URL", raising=False)
        yield


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UQLIT_CACHE", str(tmp_path_factory.mktemp("cache")))


def give_memory_back():
    """Free what only cycles hold, and hand it back: glibc would keep it for this process."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture(scope="module", autouse=True)
def fresh_memory():
    give_memory_back()
    yield
    give_memory_back()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return save_model(tiny_model(tie_word_embeddings=True), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    model = tiny_model()
    torch.manual_seed(0)
    model.net = BertModel(
        BertConfig(
            vocab_size=600, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
        )
    )
    return save_model(model, tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def sample():
    return uqlit.load_sample().head(24)


@pytest.fixture(scope="session")
def task():
    return uqlit.Task(["negative", "positive"])


@pytest.fixture
def run(capsys):
    """Run the command in this process. Gives its exit status, standard output and standard error."""

    def call(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return call
