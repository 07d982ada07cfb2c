import subprocess
import sys
from pathlib import Path

import pytest

SERVER = [sys.executable, str(Path(__file__).with_name("server.py"))]


class Shop:
    """The server on loopback HTTP."""

    def __init__(self, folder):
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.process = subprocess.Popen([*SERVER, self.ledger, "http"], stdout=subprocess.PIPE)
        self.url = f"http://127.0.0.1:{int(self.process.stdout.readline())}/mcp"

    @property
    def calls(self):
        return self.ledger.read_text().splitlines()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="session")
def running_shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop")) as shop:
        yield shop


@pytest.fixture
def shop(running_shop):
    running_shop.ledger.write_text("")
    return running_shop
