import pytest

from tests.lsp.support import Editor


@pytest.fixture
def editor(tmp_path):
    return Editor(tmp_path)
