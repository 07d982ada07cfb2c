from tests.cli.conftest import cli, folder, spawn, write

__all__ = ["cli", "folder", "spawn", "write"]
