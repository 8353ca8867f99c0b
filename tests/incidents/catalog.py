"""The list of stagings, each with its model-labelled truth."""

import dataclasses
import fnmatch
import importlib
import inspect
import pkgutil
from pathlib import Path
from typing import Callable, Optional

STAGINGS = {}


@dataclasses.dataclass(frozen=True)
class Staging:
    name: str
    story: str
    run: Callable
    mechanism: Optional[str]  # None for a control
    victim: str
    culprit: Optional[str]
    culprit_comm: Optional[str]
    tolerated: tuple


def staging(mechanism, victim, culprit=None, comm=None, tolerated=()):
    """Registers a function that takes a Stage. Units are named without ".service".

    `comm` tells the culprit from the other threads of its unit. Where there is no culprit, an
    answer may still name the victim's own unit or one of `tolerated`, in which "" is the kernel.
    """
    def register(function):
        name = function.__name__.replace("_", "-")
        story = " ".join(inspect.getdoc(function).split())
        STAGINGS[name] = Staging(name, story, function, mechanism, victim, culprit, comm, tolerated)
        return function

    return register


def control(victim):
    return staging(None, victim)


def matches(name, patterns):
    return not patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def select(patterns):
    """The stagings that match, in the order of the patterns."""
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("stagings"))]):
        importlib.import_module(f"{__package__}.stagings.{module.name}")
    names = [name for pattern in patterns or ["*"] for name in fnmatch.filter(STAGINGS, pattern)]
    return [STAGINGS[name] for name in dict.fromkeys(names)]
