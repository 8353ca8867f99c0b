-- Loads the files that are new in the store. It may be run again at any time, also after it failed.
-- The named collection tracedd_store has the store's address and keys. The parameter `dates` is a
-- pattern for the days to look at: *, or a list such as {2026-03-01,2026-03-02}.
SET date_time_input_format = 'best_effort', use_hive_partitioning = 0;

-- The format One only lists.
CREATE OR REPLACE TEMPORARY TABLE new_files AS
SELECT CAST(_path AS String) AS path,
       toDate(extract(path, '/date=([^/]*)/host=')) AS date,
       extract(path, '/host=([^/]*)/[^/]*$') AS host
FROM s3(tracedd_store, format = 'One', compression_method = 'none',
        filename = '{stalls,usage}/date=' || {dates:String} || '/*/*.jsonl.zst')
WHERE path NOT IN (SELECT path FROM loaded_files);

INSERT INTO stall_lines (* EXCEPT (service, culprit))
SELECT toDate(start), extract(_path, '/host=([^/]*)/[^/]*$'),
       * REPLACE (coalesce(total_ns, duration_ns) AS total_ns)
FROM s3(tracedd_store, format = 'JSONEachRow',
        filename = 'stalls/date=' || {dates:String} || '/*/*.jsonl.zst', structure = $$
    id String, boot_id Nullable(String), kernel Nullable(String), start DateTime64(6, 'UTC'),
    duration_ns Int64, total_ns Nullable(Int64), count Int64, ongoing Bool,
    tid Nullable(Int32), pid Nullable(Int32), comm Nullable(String), unit Nullable(String),
    container Nullable(String), pod Nullable(String), namespace Nullable(String),
    image Nullable(String), other_units Nullable(String), other_containers Nullable(String),
    mechanism String, confidence Nullable(String), object Nullable(String),
    culprit_comm Nullable(String), culprit_unit Nullable(String),
    culprit_container Nullable(String), culprit_pod Nullable(String),
    culprit_namespace Nullable(String), summary Nullable(String), trace Nullable(String),
    not_saved Nullable(String)$$)
WHERE _path IN (SELECT path FROM new_files)
SETTINGS max_partitions_per_insert_block = 0;

INSERT INTO usage_lines (* EXCEPT (service))
SELECT toDate(start), extract(_path, '/host=([^/]*)/[^/]*$'), * EXCEPT (asleep_ns, skipped_sleeps),
       JSONExtract(coalesce(asleep_ns, '{}'), 'Map(String, Int64)'), asleep_ns IS NOT NULL,
       skipped_sleeps
FROM s3(tracedd_store, format = 'JSONEachRow',
        filename = 'usage/date=' || {dates:String} || '/*/*.jsonl.zst', structure = $$
    id String, boot_id Nullable(String), kernel Nullable(String), start DateTime64(6, 'UTC'),
    duration_ns Int64, unit Nullable(String), container Nullable(String), pod Nullable(String),
    namespace Nullable(String), image Nullable(String), running_ns Int64,
    waiting_ns Nullable(Int64), asleep_ns Nullable(String), skipped_sleeps Nullable(Int64)$$)
WHERE _path IN (SELECT path FROM new_files)
SETTINGS max_partitions_per_insert_block = 0;

-- Summed from the rows without their repeats, which a materialized view would count.
INSERT INTO usage_day_lines
SELECT date, host, service, coalesce(kernel, ''), coalesce(image, ''), part.1, part.2,
       min(start), sum(part.3), sum(part.4)
FROM usage
ARRAY JOIN arrayConcat(
    [('running', '', running_ns, duration_ns),
     ('waiting', 'cpu', waiting_ns, duration_ns),
     ('asleep', '', if(has_sleeps, 0, NULL), duration_ns)],
    arrayMap((name, ns) -> ('asleep', name, ns, 0), mapKeys(asleep_ns), mapValues(asleep_ns))
) AS part
WHERE (date, host) IN (SELECT date, host FROM new_files) AND part.3 IS NOT NULL
GROUP BY ALL;

INSERT INTO loaded_files (path) SELECT path FROM new_files;
