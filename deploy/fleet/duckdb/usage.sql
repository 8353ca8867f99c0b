-- The views of the usage log, for DuckDB. Read stalls.sql first.

CREATE OR REPLACE VIEW usage AS
SELECT *, coalesce(service_of(namespace, pod, container, unit, NULL), 'unknown') AS service
FROM read_json(getenv('TRACEDD_STORE') || '/usage/*/*/*.jsonl.zst',
    format = 'newline_delimited', hive_partitioning = true,
    hive_types = {'date': 'DATE', 'host': 'VARCHAR'},
    columns = {
        id: 'VARCHAR', boot_id: 'VARCHAR', kernel: 'VARCHAR', start: 'TIMESTAMP',
        duration_ns: 'BIGINT', unit: 'VARCHAR', container: 'VARCHAR', pod: 'VARCHAR',
        namespace: 'VARCHAR', image: 'VARCHAR', running_ns: 'BIGINT', waiting_ns: 'BIGINT',
        asleep_ns: 'MAP(VARCHAR, BIGINT)', skipped_sleeps: 'BIGINT'})
QUALIFY row_number() OVER (PARTITION BY date, host, id ORDER BY asleep_ns IS NULL) = 1;

-- Each day's sums. The rows of a state add up to its time in `ns`, and in `measured_ns` to the
-- length of the intervals in which it was measured.
CREATE OR REPLACE VIEW usage_days AS
SELECT date, host, service, coalesce(kernel, '') AS kernel, coalesce(image, '') AS image,
       state, mechanism, min(start) AS first_start,
       sum(ns)::BIGINT AS ns, sum(measured_ns)::BIGINT AS measured_ns
FROM (
    SELECT date, host, service, kernel, image, start, unnest([
        {state: 'running', mechanism: '', ns: running_ns, measured_ns: duration_ns},
        {state: 'waiting', mechanism: 'cpu', ns: waiting_ns, measured_ns: duration_ns},
        {state: 'asleep', mechanism: '', ns: if(asleep_ns IS NULL, NULL, 0),
         measured_ns: duration_ns}
    ] || [{state: 'asleep', mechanism: sleep.key, ns: sleep.value, measured_ns: 0}
          FOR sleep IN coalesce(map_entries(asleep_ns), [])], recursive := true)
    FROM usage)
WHERE ns IS NOT NULL
GROUP BY ALL;
