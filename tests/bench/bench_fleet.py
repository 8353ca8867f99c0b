"""The queries of deploy/fleet on a simulated month of 1,000 hosts, and what a host's day takes."""

import resource
import tempfile
import time
from pathlib import Path

from bench import measure
from lib.engines import QUERIES, ClickHouse, DuckDB, Store, query_text
from lib.paths import TRACECTL
from lib.process import run

FLEET = Path(__file__).with_name("simulated_fleet.sql").read_text()
AS_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t'"
PATIENCE_S = 1800


def timed(clickhouse, action):
    """Its result, its seconds, and the CPU seconds of the engines."""
    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), (children.ru_utime + children.ru_stime
                                     + measure.cpu_seconds(clickhouse.process.pid))

    began = clocks()
    result = action()
    return result, *(now - then for now, then in zip(clocks(), began))


def measure_days(folder, store, clickhouse, n_hosts):
    """Whole days of a few hosts go the real way. Each piece stands as a rotated file."""
    logs = {"stalls": f"stall_rows({n_hosts}, 1)", "usage": f"usage_rows({n_hosts})"}
    for kind, rows in logs.items():
        log = folder / "state" / f"{kind}.d"
        log.mkdir(parents=True)
        pieces = DuckDB(folder).query(
            f"{FLEET} SELECT string_agg(line, chr(10)) AS text FROM {rows} GROUP BY host, piece;",
            views=[], timeout=PATIENCE_S)
        for number, piece in enumerate(pieces):
            (log / f"{kind}-{number:016x}.jsonl").write_text(piece["text"] + "\n")
        run("zstd", "-q", "-1", "--rm", "-r", log)
    run(TRACECTL, "upload", "--state-dir", folder / "state", "--work-dir", folder / "sent",
        "traces:", env=store.environment, timeout=PATIENCE_S)
    store.rclone("copy", "traces:", folder / "days", timeout=PATIENCE_S)

    _, _, load_s = timed(clickhouse, clickhouse.load)
    _, _, sum_s = timed(clickhouse, lambda: DuckDB(folder / "days").query(
        "SELECT sum(ns) FROM usage_days;", timeout=PATIENCE_S))
    table = []
    for kind, name in ("stalls", "stall_lines"), ("usage", "usage_lines"):
        files = list((folder / "days" / kind).rglob("*.zst"))
        [kept] = clickhouse.query("SELECT sum(rows) AS n, sum(bytes_on_disk) AS bytes FROM "
                                  f"system.parts WHERE active AND table = '{name}'")
        sizes = kept["n"], len(files), sum(path.stat().st_size for path in files), kept["bytes"]
        table.append([kind, *(f"{size / n_hosts:,.0f}" for size in sizes)])
    measure.print_table(["For a host and day", "Rows", "Objects", "Bytes in the store",
                         "Bytes in ClickHouse"], table)
    print(f"\nCPU seconds for a host and day: ClickHouse's load, {load_s / n_hosts:.2f}; "
          f"DuckDB's usage_days, {sum_s / n_hosts:.2f}")


def make_month(folder, clickhouse, n_hosts):
    """A tree with a file of stalls for each host and day, and tables of it in both engines."""
    month = folder / "month"
    month.mkdir()
    DuckDB(month).query(f"""{FLEET}
        COPY (SELECT date, host, line FROM stall_rows({n_hosts}, 30) ORDER BY date, host)
        TO '{month}/stalls' ({AS_LINES}, PARTITION_BY (date, host), COMPRESSION zstd,
                             FILE_EXTENSION 'jsonl.zst');
        COPY (FROM usage_sums({n_hosts}, 30)) TO '{month}/usage_days.parquet';
    """, views=[], timeout=PATIENCE_S)
    DuckDB(month).query(f"COPY stalls TO '{month}/stalls.parquet';", ["stalls"], PATIENCE_S)
    for table, name in ("stall_lines", "stalls"), ("usage_day_lines", "usage_days"):
        clickhouse.query(f"TRUNCATE TABLE {table}")
        clickhouse.query(f"INSERT INTO {table} FROM INFILE '{month}/{name}.parquet' FORMAT Parquet")
        clickhouse.query(f"OPTIMIZE TABLE {table} FINAL")
    return month


def measure_queries(month, clickhouse, runs):
    [last] = clickhouse.query("SELECT max(id) AS id, count() AS n FROM stalls")
    sums = f"CREATE VIEW usage_days AS FROM '{month}/usage_days.parquet';"
    table = []
    for name in QUERIES:
        text = query_text(name, last["id"])
        engines = [lambda: DuckDB(month).query(sums + text, ["stalls"], PATIENCE_S),
                   lambda: clickhouse.query(text)]
        cells, answers = [], []
        for engine in engines:
            rows, seconds, cpu_s = zip(*(timed(clickhouse, engine) for _ in range(runs)))
            cells += [measure.spread(seconds, 2), measure.spread(cpu_s, 2)]
            answers.append([{key: value for key, value in row.items() if key != "start"}
                            for row in rows[0]])
        assert answers[0] == answers[1], answers
        if name == "regressions":
            assert [answers[0][0][key] for key in ("service", "change", "mechanism")] == \
                ["service-7.service", "kernel", "disk"]
        table.append([name, *cells])
    measure.print_table([f"A month: {last['n']:,} stalls", "DuckDB, s", "Its CPU, s",
                         "ClickHouse, s", "Its CPU, s"], table)


def main():
    options = measure.options(__doc__, runs=1)
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        store = Store(folder / "store")
        with ClickHouse(folder / "tables", store) as clickhouse:
            try:
                store.start()
                measure_days(folder, store, clickhouse, 1 if options.quick else 5)
            finally:
                store.stop()
            month = make_month(folder, clickhouse, 20 if options.quick else 1000)
            measure_queries(month, clickhouse, options.runs)


if __name__ == "__main__":
    main()
