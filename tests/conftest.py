"""Options and fixtures for all pytest tests. docs/testing.md describes them."""

import os

import pytest

pytest.register_assert_rewrite("lib")

from guest.harness.matrix import KERNELS  # noqa: E402
from lib import perfetto_answers  # noqa: E402
from lib.chromium import Browser  # noqa: E402
from lib.native import Daemon, Tracectl  # noqa: E402
from lib.page import Page  # noqa: E402
from lib.workloads import compile_workload  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--kernel", action="append", choices=KERNELS,
                     help="run the guest tests on this kernel, and on no unnamed one")
    parser.addoption("--brief", action="store_true",
                     help="but for the main kernel, run only the smoke tests and those that name "
                          "their kernels; the default without --kernel")
    parser.addoption("--half", type=int, choices=(1, 2),
                     help="run only the first or the second half of the chosen guest tests")


def pytest_configure():
    os.environ.pop("TRACEDD_SOCKET", None)
    os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:abort_on_error=1:print_stacktrace=1")
    # By default a sanitizer exits with 1, which a test of a failure would accept.
    os.environ.setdefault("ASAN_OPTIONS", "abort_on_error=1")
    os.environ.setdefault("TSAN_OPTIONS", "halt_on_error=1:abort_on_error=1")


@pytest.fixture(scope="session")
def root():
    """Skips a test that records, unless it may."""
    if os.geteuid() != 0:
        pytest.skip("recording needs root")
    if perfetto_answers.LOG:
        pytest.skip("no two recordings are alike, so their answers are not kept")


@pytest.fixture
def tracectl(tmp_path):
    """tracectl with no socket named: for files, and for `record` with its private daemon."""
    runner = Tracectl(tmp_path)
    yield runner
    runner.close()


@pytest.fixture
def stopped_daemon(root, tmp_path):
    """A private daemon, for the test to configure() and start()."""
    private = Daemon(tmp_path)
    yield private
    private.close()


@pytest.fixture
def daemon(stopped_daemon):
    """A running private daemon with no session. `daemon.tracectl` talks to it."""
    return stopped_daemon.start()


@pytest.fixture(scope="session")
def workload():
    """workload(NAME, FLAG...) compiles tests/workloads/NAME.c and returns the program's path."""
    return compile_workload


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def page(browser, tracectl):
    """Opens what --html writes. A console error, a request or injected markup fails the test."""
    opened = Page(browser, tracectl)
    yield opened
    opened.assert_inert()
