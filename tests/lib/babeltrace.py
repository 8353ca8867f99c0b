"""babeltrace2 as the judge of CTF exports."""

import re
import shutil

import pytest

from .process import run

LINE = re.compile(r"\[(\d+)\] (\S+): (.*)")
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\[\d+\] =|[^\s,]+')
ESCAPES = {"a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def unescape(match):
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else ESCAPES.get(code, code)


def parse_value(token, tokens):
    if token == "{":
        fields = {}
        while (name := next(tokens)) != "}":
            assert next(tokens) == "=" and name not in fields
            fields[name] = parse_value(next(tokens), tokens)
        return fields
    if token == "[":
        return [parse_value(next(tokens), tokens) for _ in iter(tokens.__next__, "]")]
    if token.startswith('"'):
        return re.sub(r"\\(x..|.)", unescape, token[1:-1])
    return int(token) if re.fullmatch(r"-?\d+", token) else float(token)


def read(folder):
    """Gives the events, as dicts of ts, name, cpu, context and fields; and the warnings."""
    if not shutil.which("babeltrace2"):
        pytest.skip("babeltrace2 is not installed")
    result = run("babeltrace2", "--clock-cycles", "--no-delta", "--fields=emf", folder)
    events = []
    for line in result.stdout_bytes.decode().split("\n")[:-1]:
        ts, name, rest = LINE.fullmatch(line).groups()
        tokens = iter(TOKEN.findall(rest))
        scopes = [parse_value(token, tokens) for token in tokens]
        cpu = scopes.pop(0)["cpu_id"] if "cpu_id" in scopes[0] else None
        events.append({"ts": int(ts), "name": name, "cpu": cpu, "context": scopes[0],
                       "fields": scopes[1]})
    return events, result.stderr


def assert_same_events(folder, printed):
    """The export holds what `print --json` gave, CPU by CPU. Returns the export's events."""
    events, _ = read(folder)
    exported = [event for event in events
                if event["cpu"] is not None and event["name"] != "lttng_statedump_process_state"]
    assert len(exported) == len(printed)
    by_cpu = [sorted(some, key=lambda event: event["cpu"]) for some in (exported, printed)]
    for theirs, ours in zip(*by_cpu):
        assert (theirs["ts"], theirs["cpu"], theirs["context"]["tid"]) == (
            ours["ts"], ours["cpu"], ours["tid"])
        group, name = ours["event"].split("/")
        assert theirs["name"].endswith(name) or "syscalls" in group
        fields = {name: value for name, value in theirs["fields"].items()
                  if not (name.endswith("_length") and name[1:-7] in theirs["fields"])}
        assert fields == {re.sub(r"(^|_)pid$", r"\1tid", name) if group == "sched" else name: value
                          for name, value in ours["fields"].items()}
    return events
