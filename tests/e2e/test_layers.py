"""The check of includes against the layers that the architecture page shows."""

import shutil
import subprocess
import sys

import pytest

from lib.paths import SOURCE


def check(top):
    return subprocess.run([sys.executable, SOURCE / ".ci/layers.py", top],
                          capture_output=True, text=True)


@pytest.fixture
def tree(tmp_path):
    for folder in ("daemon", "client", "common", "docs"):
        shutil.copytree(SOURCE / folder, tmp_path / folder)
    return tmp_path


def test_the_tree_keeps_to_its_layers():
    result = check(SOURCE)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("path, include, words", [
    ("daemon/ftrace/events.c", '"daemon/session/session.h"', "points up"),
    ("daemon/ftrace/events.c", '"../session/session.h"', "points up"),
    ("daemon/core/budget.c", "<daemon/run.h>", "points up"),
    ("common/kernel/format.c", '"common/ftrace/catalog.h"', "points up"),
    ("client/base/pool.c", '"client/commands/connection.h"', "points up"),
    ("client/main.c", '"daemon/run.h"', "client/ may not use daemon/"),
    ("common/base/text.c", '"client/base/pool.h"', "common/ may not use client/"),
    ("daemon/spans/watch.c", '"daemon/triggers/firing.h"', "cycle daemon/"),
    ("daemon/source/context.h", '"daemon/source/source.h"', "cycle daemon/source/"),
])
def test_a_wrong_include_fails(tree, path, include, words):
    (tree / path).write_text(f"#include {include}\n" + (tree / path).read_text())
    result = check(tree)
    assert result.returncode == 1
    assert any(line.startswith(f"{path}:1: ") and words in line
               for line in result.stderr.splitlines()), result.stderr


def test_the_page_must_list_exactly_the_folders(tree):
    (tree / "daemon/counters").rename(tree / "daemon/figures")
    result = check(tree)
    assert result.returncode == 1
    assert "daemon/figures/ has no layer" in result.stderr
    assert "a row for daemon/counters/, which holds no C" in result.stderr
