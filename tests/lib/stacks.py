"""Reading stacks out of traces, and what tests/workloads/call_tree.c should give."""

import collections
import re

from .process import run

CALL_TREE = {
    "main;run;left;spin": 0.6,
    "main;run;right;inlined;spin": 0.2,
    "main;run;deep;deep;deep;deep;spin": 0.2,
}


def parse_folded(text):
    return collections.Counter({stack: int(weight) for stack, weight in
                                (line.rsplit(" ", 1) for line in text.splitlines())})


def folded(tracectl, trace, *arguments):
    """{"outer;...;leaf": weight}"""
    return parse_folded(tracectl("export", trace, "--format", "folded", "-o", "-",
                                 *arguments).stdout)


def weight_with(stacks, path):
    """The weight of the stacks that hold these frames, such as "run;left", in a row."""
    return sum(weight for stack, weight in stacks.items() if f";{path};" in f";{stack};")


def share_in_call_tree(stacks, outermost=""):
    """The share of the stacks that are one of the program's own, from `outermost` to the leaf."""
    rooted = {stack: weight for stack, weight in stacks.items() if stack.startswith(outermost)}
    return sum(weight_with(rooted, path) for path in CALL_TREE) / sum(stacks.values())


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]


def counters(status):
    """The further figures of the only session in `status --json`."""
    [session] = status["sessions"]
    return session["counters"]
