-- The views of the stall log, for DuckDB. TRACEDD_STORE names the folder that the hosts upload to,
-- or a copy of their bucket.
SET TimeZone = 'UTC';

-- As a service, a container goes by its namespace and name, which outlast its pod.
CREATE OR REPLACE MACRO service_of(namespace, pod, container, unit, comm) AS CASE
    WHEN namespace IS NOT NULL THEN namespace || '/' || coalesce(container, pod)
    WHEN unit LIKE '%.service' AND unit NOT LIKE 'user@%' THEN unit
    ELSE coalesce(container, unit, comm) END;

-- One row for each id: the longest, or else the one with a trace.
CREATE OR REPLACE VIEW stalls AS
SELECT * REPLACE (coalesce(total_ns, duration_ns) AS total_ns, coalesce(ongoing, false) AS ongoing),
       coalesce(service_of(namespace, pod, container, unit, comm), 'unknown') AS service,
       service_of(culprit_namespace, culprit_pod, culprit_container, culprit_unit, culprit_comm)
           AS culprit
FROM read_json(getenv('TRACEDD_STORE') || '/stalls/*/*/*.jsonl.zst',
    format = 'newline_delimited', hive_partitioning = true,
    hive_types = {'date': 'DATE', 'host': 'VARCHAR'},
    columns = {
        id: 'VARCHAR', boot_id: 'VARCHAR', kernel: 'VARCHAR', start: 'TIMESTAMP',
        duration_ns: 'BIGINT', total_ns: 'BIGINT', count: 'BIGINT', ongoing: 'BOOLEAN',
        tid: 'INTEGER', pid: 'INTEGER', comm: 'VARCHAR', unit: 'VARCHAR', container: 'VARCHAR',
        pod: 'VARCHAR', namespace: 'VARCHAR', image: 'VARCHAR', other_units: 'VARCHAR',
        other_containers: 'VARCHAR', mechanism: 'VARCHAR', confidence: 'VARCHAR',
        object: 'VARCHAR', culprit_comm: 'VARCHAR', culprit_unit: 'VARCHAR',
        culprit_container: 'VARCHAR', culprit_pod: 'VARCHAR', culprit_namespace: 'VARCHAR',
        summary: 'VARCHAR', trace: 'VARCHAR', not_saved: 'VARCHAR'})
QUALIFY row_number() OVER (
    PARTITION BY date, id ORDER BY duration_ns DESC, trace IS NULL, count DESC) = 1;

-- A folded row may stand for several victims. Here each has a row, and one of them `is_named`.
-- A container may be in both lists. Its name then counts, unless the unit is one inside it.
CREATE OR REPLACE VIEW victims AS
SELECT * EXCLUDE (named), victim = named AS is_named
FROM (
    SELECT *, coalesce(namespace || '/' || pod || '/' || container, service) AS named,
           unnest(list_distinct([named]
               || list_filter(string_split(coalesce(other_units, ''), ' '),
                   lambda name: NOT regexp_matches(name, '^$|-[0-9a-f]{64}[.]scope$'))
               || list_filter(string_split(coalesce(other_containers, ''), ' '),
                   lambda name: name <> ''
                       AND NOT contains(' ' || coalesce(other_units, ''), ' ' || name || '/'))
           )) AS victim
    FROM stalls);
