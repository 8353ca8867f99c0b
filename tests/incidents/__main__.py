"""The command line of `./dev accuracy`."""

import argparse
import sys
from pathlib import Path

from lib.paths import SOURCE

from . import catalog, fixtures, quiet, record, score, stall_log

KERNELS = ("6.1", "6.12", "7.3")


def main():
    parser = argparse.ArgumentParser(
        prog="./dev accuracy", description="Stage stalls in guests, and score what `why` says.")
    parser.add_argument("step", nargs="?", choices=["record", "score", "cut", "list", "quiet"],
                        help="without one: record, then score")
    parser.add_argument("--kernel", action="append", default=[],
                        help=f"repeatable; by default {', '.join(KERNELS)} are recorded")
    parser.add_argument("-k", "--staging", action="append", default=[], metavar="GLOB",
                        help="only the stagings with such a name; repeatable")
    parser.add_argument("--folder", type=Path, default=SOURCE / "build-incidents",
                        help="where the recordings are kept")
    parser.add_argument("--attempts", type=int, default=record.ATTEMPTS,
                        help="how often to try a staging whose victim does not stall")
    parser.add_argument("--fixtures", type=Path, default=fixtures.FIXTURES,
                        help="where cut writes")
    parser.add_argument("--minutes", type=float, default=30, help="how long quiet watches a load")
    parser.add_argument("--load", action="append", choices=quiet.LOADS,
                        help="for quiet; repeatable; by default each in turn")
    options = parser.parse_args()
    if options.step == "quiet":
        return int(not all([quiet.watch(kernel, load, options.minutes)
                            for kernel in options.kernel or ["6.12"]
                            for load in options.load or quiet.LOADS]))

    stagings = catalog.select(options.staging)
    if not stagings:
        parser.error("no staging has such a name: see ./dev accuracy list")
    if options.step == "list":
        for row in stagings:
            print(f"{row.name:28}{row.mechanism or 'control':18}{row.story}")
        return 0
    if options.step in (None, "record"):
        for kernel in options.kernel or KERNELS:
            record.record(kernel, stagings, options.folder, options.attempts)
    chosen = score.recordings(options.folder, options.kernel, options.staging)
    if not chosen:
        parser.error(f"{options.folder} has no such recording: run ./dev accuracy record")
    if options.step == "cut":
        for recording in chosen:
            if recording.staged:
                print(f"{recording.name}: {fixtures.cut(recording, options.fixtures)}")
    if options.step in (None, "score"):
        stall_log.score(chosen)
    return int(options.step in (None, "score") and not score.score(chosen))


sys.exit(main())
