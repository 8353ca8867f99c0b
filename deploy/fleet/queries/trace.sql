-- From a row to its trace. Put its id in place of ROW_ID. `path` is below the store's root; where
-- no trace was saved, `not_saved` says why.
SELECT start, host, service, tid, round(duration_ns / 1e9, 3) AS length_s, mechanism, summary,
       host || '/' || trace || '.pftrace' AS path, not_saved
FROM stalls
WHERE id = 'ROW_ID';
