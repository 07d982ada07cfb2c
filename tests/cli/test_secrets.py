from pathlib import Path

import pytest

from tests.cli.workflows import TWO
from tests.provider import Provider, Raw

KEY, TOKEN, BODY = "sk-the-key", "token-in-the-url", "words of the provider"


@pytest.mark.parametrize("backend", ["openai", "anthropic"])
@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    "command",
    [["run", "--input", "topic=x", "--trace", "--metrics"], ["batch", "--inputs", "rows"]],
)
def test_no_secret_is_printed_logged_or_stored(
    cli, write, monkeypatch, caplog, backend, status, command
):
    write("rows", '{"topic": "x"}')
    for name in ("ANTHROPIC_API_KEY", "THREADLANG_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    refusal = Raw(status, {"error": {"message": f"{BODY} {KEY} {TOKEN}", "code": KEY}})
    with Provider(refusal) as provider:
        url = f"{getattr(provider, f'{backend}_url')}?token={TOKEN}"
        flags = ["--store", "runs.db", "--backend", backend, f"--base-url={url}"]
        code, out, err = cli(*command, write("two.thread", TWO), *flags)
    assert code == 1 and provider.requests and "--base-url THE-SAME-URL" in err
    files = "".join(path.read_text("latin-1") for path in Path().iterdir())
    for secret in (KEY, TOKEN):
        assert secret not in out + err + caplog.text + files
    assert BODY not in out + caplog.text + files
    said = [line for line in err.splitlines() if BODY in line]
    assert said == [f"the provider said: {BODY} [hidden] [hidden]"]
