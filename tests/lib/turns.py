"""The check that the daemon's control thread did not stall, which ends every test that has one.

The daemon itself warns of a turn that it slept through. It leaves out the time spent on a CPU or
waiting for one, so a slow or overloaded machine fails no test.
"""

import re

WARNING = re.compile(r"the control thread was blocked for ([\d.]+) s( while the kernel)?.*")
# The seconds that fail an ordinary turn, and one that starts or stops tracing. A guest cannot tell
# when its CPUs were taken away, so it is allowed more.
NATIVE = (0, 0)
EMULATED = (8, 120)


def assert_no_stall(log, limits=NATIVE):
    stalls = [found[0] for found in WARNING.finditer(log)
              if float(found[1]) >= limits[bool(found[2])]]
    assert not stalls, "\n".join(stalls)
