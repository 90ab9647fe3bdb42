import pytest
from tiny import save_model, tiny_model

import uqlit
from uqlit.cli import main


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return save_model(tiny_model(tie_word_embeddings=True), tmp_path_factory.mktemp("model"))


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
