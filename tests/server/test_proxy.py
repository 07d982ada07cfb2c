"""Two servers with one token behind a real nginx, which is set up as the guide says."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.server.browser import CHROMIUM
from tests.server.harness import ECHO, TOKEN, Server, until

NGINX = shutil.which("nginx")
GUIDE = Path(__file__).parents[2] / "docs/guides/deployment.md"

pytestmark = pytest.mark.skipif(
    not (NGINX and CHROMIUM or os.environ.get("CI")), reason="needs nginx and chromium"
)


@contextmanager
def nginx(folder, root, servers):
    location = re.search(r"```nginx\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[1]
    location = location.replace("/flows", root).replace("127.0.0.1:8765", "servers")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {name};" for name in temporary)}
            upstream servers {{ {" ".join(f"server 127.0.0.1:{each.port};" for each in servers)} }}
            server {{ listen 127.0.0.1:{port}; {location} }}
        }}""")
    process = subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        until(lambda: process.poll() is not None or (folder / "nginx.pid").exists())
        yield f"http://127.0.0.1:{port}{root}"
    finally:
        process.terminate()
        process.wait()


@pytest.mark.parametrize("root", ["", "/flows"])
def test_one_sign_in_serves_every_page_until_signing_out(browser, tmp_path, root):
    with ExitStack() as stack:
        flags = "--dry-run", "--root-path", f"{root}/"
        servers = [stack.enter_context(Server(tmp_path, *flags, token=TOKEN)) for _ in range(2)]
        url = stack.enter_context(nginx(tmp_path, root, servers))
        page = stack.enter_context(closing(browser.new_page()))
        body = {"source": ECHO, "inputs": {"x": "behind a proxy"}}
        posted = page.request.post(f"{url}/runs", data=body, headers=servers[0].headers)
        run_id = posted.json()["run_id"]
        assert posted.headers["location"] == f"{root}/runs/{run_id}"
        servers[0].reach(run_id)

        page.goto(f"{url}/ui/runs/{run_id}")
        page.fill("#token", TOKEN)
        with page.expect_navigation():
            page.click("text='Sign in' >> nth=-1")
        assert page.url == f"{url}/ui/runs/{run_id}" and "behind a proxy" in page.inner_text("main")
        for address in page.url, f"{url}/":
            page.goto(address)
            for link in page.eval_on_selector_all(
                "a[href]", "all => all.map(a => new URL(a.getAttribute('href'), location).href)"
            ):
                assert link.startswith(f"{url}/") and page.request.get(link).status == 200, link

        with page.expect_navigation():
            page.click("text=Sign out")
        assert page.url == f"{url}/" and "You have signed out" in page.inner_text("main")
        assert [page.request.get(f"{url}/runs").status for _ in servers] == [401, 401]


@pytest.mark.parametrize(("root", "kept"), [("/a/b", 200), ("/runs", 404)])
def test_a_prefix_may_be_left_on_unless_it_is_a_route(start, root, kept):
    server = start("--dry-run", "--root-path", root, token=TOKEN)
    assert server.get("/runs").json["runs"] == []
    assert server.get(f"{root}/metrics").status == kept
    assert server.get("/openapi.json").json["servers"] == [{"url": root}]
