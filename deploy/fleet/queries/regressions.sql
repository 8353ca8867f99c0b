-- The mechanisms that at least doubled for a service after a change, in the last 30 days. Each
-- kernel and each image is compared with the one that the service was seen with before it. For a
-- deploy that changes neither, put its day in place of `today() - 1`.
--
-- The rates are milliseconds in each second in which the service was active, added up over its
-- threads. The state `stalled` is from the stall log, and the others are from the usage log.
WITH times AS (
    -- The time in which running was measured is that in which stalls could be logged.
    SELECT date, service, kernel, image,
           CASE WHEN state = 'running' THEN 'stalled' ELSE state END AS part, mechanism,
           min(first_start) AS began, sum(ns) AS lost, sum(measured_ns) AS measured
    FROM usage_days
    WHERE date > today() - 30
    GROUP BY ALL
    UNION ALL
    SELECT date, service, coalesce(kernel, ''), coalesce(image, ''), 'stalled', mechanism,
           min(start), sum(total_ns), 0
    FROM stalls
    WHERE date > today() - 30
    GROUP BY ALL
), by_version AS (
    SELECT service, change, part, mechanism,
           CASE WHEN change = 'kernel' THEN kernel
                WHEN change = 'image' THEN image
                WHEN date >= today() - 1 THEN 'after' ELSE 'before' END AS version,
           min(began) AS first_seen, sum(lost) AS lost_ns, sum(measured) AS measured_ns
    FROM times
    CROSS JOIN (SELECT 'kernel' AS change UNION ALL SELECT 'image' UNION ALL SELECT 'deploy') kinds
    GROUP BY ALL
), versions AS (
    SELECT service, change, part, version, sum(measured_ns) AS span_ns,
           row_number() OVER (PARTITION BY service, change, part
                              ORDER BY min(first_seen), version) AS place
    FROM by_version
    WHERE version <> ''
    GROUP BY service, change, part, version
    HAVING sum(measured_ns) > 0
), rates AS (
    SELECT later.service AS service, later.change AS change, earlier.version AS old_version,
           later.version AS new_version, later.part AS state, figures.mechanism AS mechanism,
           sum(CASE WHEN figures.version = earlier.version THEN figures.lost_ns ELSE 0 END)
               / max(earlier.span_ns) * 1000 AS old_rate,
           sum(CASE WHEN figures.version = later.version THEN figures.lost_ns ELSE 0 END)
               / max(later.span_ns) * 1000 AS new_rate,
           max(later.span_ns) AS new_span_ns
    FROM versions later
    JOIN versions earlier
        ON earlier.service = later.service AND earlier.change = later.change
        AND earlier.part = later.part AND earlier.place + 1 = later.place
    JOIN by_version figures
        ON figures.service = later.service AND figures.change = later.change
        AND figures.part = later.part
    WHERE figures.mechanism <> ''
    GROUP BY 1, 2, 3, 4, 5, 6
)
SELECT service, change, old_version, new_version, state, mechanism,
       round(old_rate, 2) AS old_ms_per_s,
       round(new_rate, 2) AS new_ms_per_s,
       round(new_span_ns / 6e10, 1) AS new_minutes
FROM rates
WHERE new_rate > 2 * old_rate + 0.1
ORDER BY round(new_rate - old_rate, 2) DESC, service, change, new_version, state, mechanism
LIMIT 20;
