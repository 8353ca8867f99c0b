-- Who held up the most others in the last seven days. A victim is a unit or a container on one
-- host. What a unit or a container did to itself is left out.
SELECT culprit,
       mechanism,
       count(DISTINCT host || ' ' || victim) AS n_victims,
       count(DISTINCT host) AS hosts,
       round(sum(CASE WHEN is_named THEN total_ns ELSE 0 END) / 1e9, 3) AS stalled_s
FROM victims
WHERE date > today() - 7 AND culprit IS NOT NULL
  AND NOT (is_named AND culprit = service AND coalesce(culprit_pod, '') = coalesce(pod, ''))
GROUP BY culprit, mechanism
ORDER BY n_victims DESC, stalled_s DESC, culprit, mechanism
LIMIT 20;
