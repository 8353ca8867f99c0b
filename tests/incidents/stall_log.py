"""Scores the stall log that a guest wrote by itself while the stagings were played."""

import datetime
import json
import time

LOG = "/var/lib/tracedd/stalls.d"
FILE_NAME = "stalls.jsonl"
LAST_ROW_S = 30
# Such a wait may be idleness, so the rule does not promise to notice it.
AMBIGUOUS = {"child", "lock", "network", "reply", "running", "runtime-pause", "timer"}
CONTROL_REACH_S = 2


def fetch(guest):
    """The rows, with only the last line of each stall."""
    text = "".join(guest.run(["zstd", "-dc", path]).stdout
                   for path in sorted(guest.glob(f"{LOG}/*.zst")))
    text += "".join(map(guest.read, guest.glob(f"{LOG}/{FILE_NAME}")))
    return list({row["id"]: row for row in map(json.loads, text.splitlines())}.values())


def cost(guest):
    metrics = dict(line.split() for line in guest.tracectl("metrics").stdout.splitlines()
                   if line.startswith("tracedd_explainer_"))
    return (f"{metrics['tracedd_explainer_runs_total']} runs of the explainer took "
            f"{float(metrics['tracedd_explainer_cpu_seconds_total']):.1f} s of CPU")


def keep(guest, folder):
    """Adds the guest's log to that of the kernel's folder."""
    time.sleep(LAST_ROW_S)
    print(cost(guest), flush=True)
    with open(folder / FILE_NAME, "a") as file:
        file.writelines(json.dumps(row) + "\n" for row in fetch(guest))


def seconds(text):
    return datetime.datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def rows_about(recording):
    truth = recording.truth
    start, end = ((seconds(truth["from"]), seconds(truth["to"])) if truth["mechanism"] else
                  (seconds(truth["at"]) - CONTROL_REACH_S, seconds(truth["at"]) + CONTROL_REACH_S))
    lines = (recording.folder.parent / FILE_NAME).read_text().splitlines()
    return [row for row in map(json.loads, lines) if row["unit"] == truth["victim"]
            and start - row["duration_ns"] / 1e9 < seconds(row["start"]) < end]


def score(chosen):
    """Prints the misses and the shares, for the recordings that were made with a log."""
    outcomes = {}
    for recording in chosen:
        if not recording.staged or not recording.truth.get("logged") or not (
                recording.folder.parent / FILE_NAME).exists():
            continue
        mechanism, rows = recording.truth["mechanism"], rows_about(recording)
        if mechanism:
            kind = "that may be idleness" if mechanism in AMBIGUOUS else "that cannot be idleness"
            title = f"stalls {kind} have a row with the right mechanism, and a trace or a reason"
            good = any(row["mechanism"] == mechanism and (row["trace"] or row["not_saved"])
                       for row in rows)
        else:
            title, good = "controls have no row", not rows
        outcomes.setdefault(title, []).append(good)
        if not good:
            print(f"{recording.name}: the log has {[row['mechanism'] for row in rows]}; "
                  f"truth {mechanism or 'no stall'}")
    for title, each in sorted(outcomes.items()):
        print(f"The log: {sum(each)} of {len(each)} {title}.")
