"""The `guest` fixture: a test that uses it runs once for each kernel.

Consecutive tests that ask for the same kind of guest share one, which is reset between them. A
test run has one guest at a time.
"""

import pytest
from _pytest.runner import runtestprotocol

from guest.harness.guest import Guest
from guest.harness.machine import Hardware, MachineError
from guest.harness.matrix import KERNELS, MAIN_KERNEL
from lib import turns

FAILED = pytest.StashKey[bool]()
FROZEN_CONSOLE = pytest.StashKey[str]()


class Pool:
    def __init__(self):
        self._guest = self._kind = None

    def take(self, kind):
        if kind != self._kind or not self._reset():
            self.discard()
            self._guest, self._kind = Guest(*kind), kind
        return self._guest

    def _reset(self):
        try:
            return self._guest.reset()
        except (AssertionError, MachineError):
            return False

    def discard(self):
        if self._guest:
            self._guest.close()
        self._guest = self._kind = None


def wishes(node):
    """The arguments of a test's `guest` marks, the closest winning."""
    marks = reversed(list(node.iter_markers("guest")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}


def kind_of_guest(item):
    options = {name: value for name, value in wishes(item).items()
               if name not in ("kernels", "since", "architecture", "disposable")}
    installed = options.pop("installed", True)
    options["extra_packages"] = tuple(options.get("extra_packages", ()))
    return Hardware(item.callspec.params["guest"], **options), installed


def pytest_generate_tests(metafunc):
    if "guest" in metafunc.fixturenames:
        wished = wishes(metafunc.definition)
        kernels = [name for name in wished.get("kernels", KERNELS)
                   if KERNELS[name].version >= wished.get("since", ())
                   and wished.get("architecture") in (None, KERNELS[name].system.architecture)]
        metafunc.parametrize("guest", kernels, indirect=True)


def is_chosen(config, item):
    kernel, named = item.callspec.params["guest"], config.getoption("kernel")
    if named and kernel not in named:
        return False
    if named and not config.getoption("brief"):
        return True
    if item.get_closest_marker("slow"):
        return False
    return kernel == MAIN_KERNEL or "kernels" in wishes(item) or item.get_closest_marker("smoke")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    native = [item for item in items if "guest" not in item.fixturenames]
    guests = [item for item in items if "guest" in item.fixturenames and is_chosen(config, item)]
    items[:] = native + sorted(guests, key=kind_of_guest)
    if half := config.getoption("half"):
        middle = len(items) // 2
        items[:] = items[:middle] if half == 1 else items[middle:]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    guest = (item.funcargs or {}).get("guest")
    if report.failed and guest and report.when != "teardown":
        item.stash[FAILED] = True
        try:
            report.sections.append(("guest's journal", guest.journal(None, "short")[-8000:]))
        except (AssertionError, MachineError):
            report.sections.append(("guest's console", guest.console()[-8000:]))
        if guest.froze():
            item.stash[FROZEN_CONSOLE] = guest.console()[-8000:]


def pytest_runtest_protocol(item, nextitem):
    """Runs a test once more, with a warning, if the emulated machine froze under it."""
    if "guest" not in item.fixturenames:
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if FROZEN_CONSOLE in item.stash:
        item.warn(UserWarning("the guest froze, so the test ran again in a fresh one. "
                              f"The frozen guest's console:\n{item.stash[FROZEN_CONSOLE]}"))
        item.stash[FAILED] = False
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.fixture(scope="session")
def guest_pool():
    pool = Pool()
    yield pool
    pool.discard()


@pytest.fixture
def guest(request, guest_pool, tmp_path):
    hardware, installed = kind = kind_of_guest(request.node)
    machine = guest_pool.take(kind)
    machine.host_dir = tmp_path
    yield machine
    disposable = wishes(request.node).get("disposable") or not installed
    try:
        findings = "" if machine.froze() else machine.sanitizer_findings()
    except MachineError:
        # Stopping the service patches the kernel's code too.
        request.node.stash[FROZEN_CONSOLE] = machine.console()[-8000:]
        guest_pool.discard()
        raise
    failed = request.node.stash.get(FAILED, False)
    warnings = "" if failed or not installed or machine.froze() else machine.daemon_warnings()
    if disposable or findings or failed:
        guest_pool.discard()
    assert not findings, findings
    turns.assert_no_stall(warnings, turns.EMULATED)
