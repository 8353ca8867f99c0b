-- The seconds of the last seven days in which stalls began on the most hosts. They point to
-- something shared: a server, a network, or a job that every host starts at once.
WITH crowded AS (
    SELECT date_trunc('second', start) AS began, host, service, mechanism, id
    FROM stalls
    WHERE date > today() - 7
)
SELECT began,
       count(DISTINCT host) AS hosts,
       count(DISTINCT service) AS services,
       count(DISTINCT mechanism) AS mechanisms,
       min(id) AS example_id
FROM crowded
GROUP BY began
HAVING hosts > 1
ORDER BY hosts DESC, began
LIMIT 20;
