-- The services that stalled for longest in the last seven days, and what mostly did it.
WITH by_mechanism AS (
    SELECT service, mechanism, host, id, count, total_ns, duration_ns,
           sum(total_ns) OVER (PARTITION BY service, mechanism) AS mechanism_ns
    FROM stalls
    WHERE date > today() - 7
), ranked AS (
    SELECT *,
           row_number() OVER (PARTITION BY service ORDER BY mechanism_ns DESC, mechanism,
                              duration_ns DESC, id) AS place
    FROM by_mechanism
)
SELECT service,
       round(sum(total_ns) / 1e9, 3) AS stalled_s,
       CAST(sum(count) AS BIGINT) AS n_stalls,
       count(DISTINCT host) AS hosts,
       round(max(duration_ns) / 1e9, 3) AS longest_s,
       max(CASE WHEN place = 1 THEN mechanism END) AS mostly,
       max(CASE WHEN place = 1 THEN id END) AS example_id
FROM ranked
GROUP BY service
ORDER BY stalled_s DESC, service
LIMIT 20;
