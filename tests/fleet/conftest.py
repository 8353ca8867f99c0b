"""Tests against real container runtimes, Kubernetes, object stores and SQL engines.

They are too heavy for CI: `./dev test fleet` runs them. They have the `guest` fixture too.
"""

from guest.conftest import (  # noqa: F401
    guest, guest_pool, pytest_collection_modifyitems, pytest_generate_tests,
    pytest_runtest_makereport, pytest_runtest_protocol)
