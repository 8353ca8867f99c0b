-- A made-up fleet, for DuckDB. Each host runs 30 of 300 services, and stalls 50 times a day.
-- Service 7 waits ten times as long for the disk on the newer kernel.
SET TimeZone = 'UTC';
CREATE MACRO pick(seed, salt, n) AS (hash(seed::VARCHAR || salt) % n)::BIGINT;
CREATE MACRO service_on(host, slot) AS (host * 7 + slot * 10) % 300;
CREATE MACRO unit_of(service) AS 'service-' || service || '.service';
CREATE MACRO host_name(host) AS 'web-' || host || '.eu-west.example';
CREATE MACRO is_upgraded(host, days_ago) AS days_ago < 8 + host % 10;
CREATE MACRO kernel_of(host, days_ago) AS
    if(is_upgraded(host, days_ago), '6.12.57+deb13-amd64', '6.1.0-41-amd64');
CREATE MACRO disk_factor(host, slot, days_ago) AS
    if(service_on(host, slot) = 7 AND is_upgraded(host, days_ago), 10, 1);
CREATE MACRO moment(days_ago, us) AS
    strftime((today() - days_ago::INTEGER)::TIMESTAMP + to_microseconds(us), '%Y-%m-%dT%H:%M:%S.%fZ');

CREATE MACRO stall_rows(n_hosts, n_days) AS TABLE
SELECT today() - days_ago::INTEGER AS date, host_name(h) AS host, n AS piece, to_json({
    version: 1, id: left(md5(h::VARCHAR), 16) || '-' || tid || '-' || (us // 1000 + days_ago * 86400000),
    host: host_name(h), boot_id: md5(h::VARCHAR)::UUID, kernel: kernel_of(h, days_ago),
    start: moment(days_ago, us), duration_ns: 500000000 + pick(seed, 'length', 4000000000),
    count: 1, tid: tid, pid: tid - tid % 16, comm: 'worker-' || tid % 16, unit: unit,
    container: NULL, pod: NULL, namespace: NULL,
    mechanism: ['cpu', 'throttled', 'disk', 'lock', 'file-lock', 'reply'][1 + pick(seed, 'how', 6)],
    confidence: 'certain', object: '/var/lib/' || unit || '/state', culprit_comm: 'job',
    culprit_unit: culprit, summary: culprit || ' held /var/lib/' || unit || '/state',
    trace: if(n % 3 = 0, 'flight/' || moment(days_ago, us)[:19] || '-trigger', NULL),
    cgroup: '/system.slice/' || unit}) AS line
FROM (
    SELECT h, days_ago, n, (h * 100 + days_ago) * 100 + n AS seed,
           pick(seed, 'when', 86400000000) AS us, 1000 + pick(seed, 'tid', 4000000) AS tid,
           unit_of(service_on(h, pick(seed, 'who', 30))) AS unit,
           unit_of(service_on(h, pick(seed, 'culprit', 5))) AS culprit
    FROM range(n_days) days(days_ago), range(n_hosts) hosts(h), range(50) stalls(n));

-- Of one day, in the ten-minute pieces in which they are sent.
CREATE MACRO usage_rows(n_hosts) AS TABLE
SELECT host_name(h) AS host, minute // 10 AS piece, to_json({
    version: 1, id: left(md5(h::VARCHAR), 16) || '-' || left(md5(unit), 16) || '-' || (us // 1000 + 864000000),
    host: host_name(h), boot_id: md5(h::VARCHAR)::UUID, kernel: kernel_of(h, 0),
    start: moment(0, us), duration_ns: 59500000000 + pick(us, 'length', 700000000), unit: unit,
    container: NULL, pod: NULL, namespace: NULL, image: NULL,
    running_ns: pick(seed, 'ran', 20000000000), waiting_ns: pick(seed, 'waited', 1000000000),
    asleep_ns: if(pick(seed, 'slept', 2) = 0, MAP {},
                  MAP {'disk': pick(seed, 'disk', 900000000),
                       'lock': 134217728 * (1 + pick(seed, 'lock', 5))})}) AS line
FROM (
    SELECT h, minute, (h * 1440 + minute) * 30 + slot AS seed, unit_of(service_on(h, slot)) AS unit,
           minute * 60000000 + pick(h * 1440 + minute, 'tick', 700000) AS us
    FROM range(n_hosts) hosts(h), range(1440) minutes(minute), range(30) slots(slot)
    ORDER BY h, minute);

-- What such rows add up to.
CREATE MACRO usage_sums(n_hosts, n_days) AS TABLE
SELECT today() - days_ago::INTEGER AS date, host_name(h) AS host,
       unit_of(service_on(h, slot)) AS service, kernel_of(h, days_ago) AS kernel, '' AS image,
       state, mechanism, date::TIMESTAMP AS first_start,
       (mean_s * (750000000 + hash(h, days_ago, slot, mean_s) % 500000000)::BIGINT
        * if(mechanism = 'disk', disk_factor(h, slot, days_ago), 1))::BIGINT AS ns,
       (measured * 86400000000000)::BIGINT AS measured_ns
FROM range(n_days) days(days_ago), range(n_hosts) hosts(h), range(30) slots(slot),
     (VALUES ('running', '', 14400, 1), ('waiting', 'cpu', 720, 1), ('asleep', '', 0, 1),
             ('asleep', 'disk', 324, 0), ('asleep', 'lock', 290, 0))
         parts(state, mechanism, mean_s, measured);
