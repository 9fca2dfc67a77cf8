import os
import socket
import sys
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Before torch is imported: each test worker, and each command that it starts, gets one core.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["WANDB_MODE"] = "disabled"
os.environ.pop("FLOWZOO_ZOO_URL", None)


def pytest_configure():
    from flowzoo.cli import tune_process

    tune_process()


@pytest.fixture(autouse=True)
def seed_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process and an empty folder: (status, stdout, stderr)."""
    from flowzoo.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["flowzoo", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def plugin():
    """Registers hooks, given as their results, for one test."""
    import flowzoo
    from flowzoo.registry import discovery

    def register(package="test-plugin", **results):
        hooks = {name: flowzoo.hookimpl(lambda *, r=r: r) for name, r in results.items()}
        flowzoo.register(
            type("Plugin", (), {k: staticmethod(v) for k, v in hooks.items()}), package
        )

    yield register
    discovery._registry.cache_clear()


def pytest_collection_modifyitems(config, items):
    """The tests that start processes go first, so that no worker is left with them at the end."""
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    items.sort(key=lambda item: item.path.name not in ("test_processes.py", "test_release.py"))


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Also run the slow repetitions.")
    parser.addoption("--device", default="cpu", help="Where tests/test_devices.py runs its flows.")


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FLOWZOO_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr("flowzoo.downloads.SECONDS_BEFORE_RETRIES", (0, 0))


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *args, **options):
        assert host in (None, "127.0.0.1", "localhost"), f"A test tried to reach {host}."
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder. `server.fault` is None, "cut", "slow" or "down"; /moved/ redirects."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.fault == "down":
            self.close_connection = True
        elif self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
        else:
            super().do_GET()

    def copyfile(self, source, output):
        content = source.read()
        output.write(content[: len(content) // 2])
        time.sleep(0.5 * (self.server.fault == "slow"))
        if self.server.fault != "cut":
            output.write(content[len(content) // 2 :])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A real HTTP server on loopback, with `folder`, `url`, `requests` and `fault`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path_factory.mktemp("served")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        server.requests, server.fault = [], None
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
