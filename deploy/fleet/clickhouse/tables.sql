-- ClickHouse's tables. load.sql fills them, and queries read the views, which drop repeats.

-- As a service, a container goes by its namespace and name, which outlast its pod.
CREATE OR REPLACE FUNCTION service_of AS (namespace, pod, container, unit, comm) -> CASE
    WHEN namespace IS NOT NULL THEN namespace || '/' || coalesce(container, pod)
    WHEN unit LIKE '%.service' AND unit NOT LIKE 'user@%' THEN unit
    ELSE coalesce(container, unit, comm) END;

-- Of the lines with one id, the longest stays, or else the one with a trace.
CREATE TABLE IF NOT EXISTS stall_lines (
    date Date,
    host LowCardinality(String),
    id String,
    boot_id LowCardinality(Nullable(String)),
    kernel LowCardinality(Nullable(String)),
    start DateTime64(6, 'UTC'),
    duration_ns Int64,
    total_ns Int64,
    count Int64,
    ongoing Bool,
    tid Nullable(Int32),
    pid Nullable(Int32),
    comm LowCardinality(Nullable(String)),
    unit LowCardinality(Nullable(String)),
    container LowCardinality(Nullable(String)),
    pod LowCardinality(Nullable(String)),
    namespace LowCardinality(Nullable(String)),
    image LowCardinality(Nullable(String)),
    other_units Nullable(String),
    other_containers Nullable(String),
    mechanism LowCardinality(String),
    confidence LowCardinality(Nullable(String)),
    object Nullable(String),
    culprit_comm LowCardinality(Nullable(String)),
    culprit_unit LowCardinality(Nullable(String)),
    culprit_container LowCardinality(Nullable(String)),
    culprit_pod LowCardinality(Nullable(String)),
    culprit_namespace LowCardinality(Nullable(String)),
    summary Nullable(String),
    trace Nullable(String),
    not_saved Nullable(String),
    service LowCardinality(String)
        DEFAULT coalesce(service_of(namespace, pod, container, unit, comm), 'unknown'),
    culprit LowCardinality(Nullable(String)) DEFAULT service_of(
        culprit_namespace, culprit_pod, culprit_container, culprit_unit, culprit_comm),
    precedence UInt128 MATERIALIZED
        bitShiftLeft(toUInt128(duration_ns) * 2 + toUInt8(trace IS NOT NULL), 32) + toUInt32(count)
)
ENGINE = ReplacingMergeTree(precedence)
PARTITION BY toYYYYMM(date)
ORDER BY (date, id);

CREATE OR REPLACE VIEW stalls AS SELECT * FROM stall_lines FINAL;

-- A folded row may stand for several victims. Here each has a row, and one of them `is_named`.
-- A container may be in both lists. Its name then counts, unless the unit is one inside it.
CREATE OR REPLACE VIEW victims AS
WITH coalesce(namespace || '/' || pod || '/' || container, service) AS named
SELECT *, victim, victim = named AS is_named
FROM stalls
ARRAY JOIN arrayDistinct(arrayConcat(
    [named],
    arrayFilter(name -> NOT match(name, '^$|-[0-9a-f]{64}[.]scope$'),
                splitByChar(' ', coalesce(other_units, ''))),
    arrayFilter(name -> name <> ''
                    AND position(' ' || coalesce(other_units, ''), ' ' || name || '/') = 0,
                splitByChar(' ', coalesce(other_containers, '')))
)) AS victim;

-- A map cannot be null, so `has_sleeps` says whether `asleep_ns` was measured.
CREATE TABLE IF NOT EXISTS usage_lines (
    date Date,
    host LowCardinality(String),
    id String CODEC(ZSTD),
    boot_id LowCardinality(Nullable(String)),
    kernel LowCardinality(Nullable(String)),
    start DateTime64(6, 'UTC') CODEC(Delta, ZSTD),
    duration_ns Int64 CODEC(ZSTD),
    unit LowCardinality(Nullable(String)),
    container LowCardinality(Nullable(String)),
    pod LowCardinality(Nullable(String)),
    namespace LowCardinality(Nullable(String)),
    image LowCardinality(Nullable(String)),
    running_ns Int64 CODEC(T64, ZSTD),
    waiting_ns Nullable(Int64) CODEC(ZSTD),
    asleep_ns Map(LowCardinality(String), Int64) CODEC(ZSTD),
    has_sleeps UInt8,
    skipped_sleeps Nullable(Int64),
    service LowCardinality(String)
        DEFAULT coalesce(service_of(namespace, pod, container, unit, NULL), 'unknown')
)
ENGINE = ReplacingMergeTree(has_sleeps)
PARTITION BY date
ORDER BY (date, host, id);

CREATE OR REPLACE VIEW usage AS SELECT * FROM usage_lines FINAL;

-- Each day's sums. The rows of a state add up to its time in `ns`, and in `measured_ns` to the
-- length of the intervals in which it was measured. A later load replaces a host's day.
CREATE TABLE IF NOT EXISTS usage_day_lines (
    date Date,
    host LowCardinality(String),
    service LowCardinality(String),
    kernel LowCardinality(String),
    image LowCardinality(String),
    state LowCardinality(String),
    mechanism LowCardinality(String),
    first_start DateTime64(6, 'UTC'),
    ns Int64,
    measured_ns Int64
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(date)
ORDER BY (date, host, service, kernel, image, state, mechanism);

CREATE OR REPLACE VIEW usage_days AS SELECT * FROM usage_day_lines FINAL;

-- The files that load.sql need not read again.
CREATE TABLE IF NOT EXISTS loaded_files (
    path String CODEC(ZSTD),
    loaded DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY path;
