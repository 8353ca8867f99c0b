"""Metrics and uploads, with the real tools. The commands are those of docs/fleet.md."""

import json
import re
import signal

import pytest

from lib import alert_cases
from lib.paths import SOURCE
from lib.process import wait_for
from lib.stall_rows import lines, row

GUIDE = (SOURCE / "docs/fleet.md").read_text()
ENDPOINT = "http://127.0.0.1:9654"
PROMETHEUS = "127.0.0.1:9090"
SLOW_TOOL_S = 400


def blocks(heading, language):
    section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def follow(guest, script):
    return guest.run(f"set -eo pipefail\n{script}")


def wait_slowly(condition, what):
    return wait_for(condition, what, SLOW_TOOL_S, interval=2)


def samples(text):
    rows = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, value in rows}


def test_the_metrics_name_the_bully_and_agree_with_the_trace(guest, tracectl):
    mischief = guest.workload("mischief")
    guest.start_daemon(sessions={})
    assert samples(guest.tracectl("metrics").stdout)["tracedd_unit_metrics_enabled"] == 0
    guest.put("/etc/tracedd/tracedd.conf", "[Daemon]\nUnitMetrics=yes\n")
    guest.systemctl("reload", "tracedd")
    guest.run(f"systemd-run -q -u victim {mischief} work 1 150")
    pid = int(guest.systemctl("show", "--value", "-p", "MainPID", "victim").stdout)
    guest.wait_for(lambda: guest.read(f"/proc/{pid}/comm") == "ready\n")
    guest.run(f"systemd-run -q -u bully {mischief} spin 1")

    before = samples(guest.tracectl("metrics").stdout)
    guest.tracectl("start", "contest", "--ring", "16M")
    guest.run(f"kill -{signal.SIGUSR1.value} {pid}")
    guest.wait_for(lambda: guest.read(f"/proc/{pid}/comm") == "done\n")
    guest.systemctl("stop", "bully")
    guest.tracectl("stop", "contest", "-o", "contest.pftrace")
    after = samples(guest.tracectl("metrics").stdout)

    grown = {series: value - before.get(series, 0) for series, value in after.items()}
    waited_s = grown['tracedd_runq_wait_seconds_sum{unit="victim.service"}']
    behind = {series.split('"')[3]: value for series, value in grown.items()
              if series.startswith('tracedd_runq_behind_seconds_total{unit="victim.service"')}
    threads = tracectl("report", "sched", guest.fetch("contest.pftrace"), "--json").json()
    [traced_s] = [one["wait_ns"] / 1e9 for one in threads["threads"] if one["tid"] == pid]
    print(f"waited {waited_s:.4f} s by the metrics, {traced_s:.4f} s by the trace, behind {behind}")
    assert max(behind, key=behind.get) == "bully.service"
    assert sum(behind.values()) == pytest.approx(waited_s, rel=0.05)
    assert waited_s == pytest.approx(traced_s, rel=0.05) and traced_s > 0.2


def check_endpoint(guest):
    assert guest.run(["curl", "-s", ENDPOINT], check=False).returncode != 0
    assert 'session="flight"' in follow(guest, *blocks("Turn on the endpoint", "sh")).stdout
    codes = guest.run(f"curl -so /dev/null -w '%{{http_code}} ' {ENDPOINT}/ "
                      f"--next -so /dev/null -w '%{{http_code}}' -d x {ENDPOINT}/metrics")
    assert codes.stdout == "404 405"

    # More idle connections than are served at once only delay a scrape.
    crowd = guest.run("for i in {1..40}; do exec {fd}<>/dev/tcp/127.0.0.1/9654; done; "
                      f"tracectl status >/dev/null && curl -sSf {ENDPOINT}/metrics")
    assert samples(crowd.stdout)["tracedd_unit_metrics_enabled"] == 1
    assert 'tracedd_runq_wait_seconds_bucket{unit="tracedd.service",le="+Inf"}' in crowd.stdout
    guest.run(["promtool", "check", "metrics"], input=crowd.stdout)


def check_prometheus(guest):
    def query(expression):
        answer = guest.run(["curl", "-sf", f"http://{PROMETHEUS}/api/v1/query",
                            "--data-urlencode", f"query={expression}"], check=False)
        return answer.returncode == 0 and answer.json()["data"]["result"]

    guest.put("alerts-test.yml", alert_cases.text("/usr/share/tracedd/alerts.yml"))
    guest.run("promtool check rules --lint-fatal /usr/share/tracedd/alerts.yml && "
              "promtool test rules alerts-test.yml", timeout=SLOW_TOOL_S)
    [pairs] = blocks("Find the noisy neighbour", "promql")
    wait_slowly(lambda: query(pairs), "two scrapes")
    [events] = query('tracedd_events_total{job="tracedd", session="flight"}')
    assert float(events["value"][1]) > 0

    exported = {one["metric"]["__name__"] for one in query('{job="tracedd"}')}
    # The stalls have no series yet.
    exported |= set(re.findall(r"# TYPE (\w+)", guest.tracectl("metrics").stdout))
    users = guest.read("/usr/share/tracedd/alerts.yml") + alert_cases.DASHBOARD.read_text()
    assert set(re.findall(r"\btracedd_\w+", users)) <= exported


def check_upload(guest, start_server):
    [path] = guest.glob("/var/lib/tracedd/flight/*.pftrace")
    host = guest.read("/proc/sys/kernel/hostname").strip()
    copy = path.replace("/var/lib/tracedd", f"/var/tmp/traces/{host}")

    def refusals(unit):
        entries = map(json.loads, guest.journal(unit, "json").splitlines())
        return [entry for entry in entries if "connection refused" in entry["MESSAGE"]]

    for unit in "tracedd-upload@*", "tracedd-upload.service":
        assert wait_slowly(lambda: refusals(unit), "a failed upload")[0]["_UID"] != "0"
    follow(guest, start_server)
    wait_slowly(lambda: guest.glob(copy) and guest.get(copy) == guest.get(path), "the upload")
    wait_slowly(lambda: guest.glob("/var/tmp/traces/stalls/date=2026-03-01/host=alpha/*.zst"),
                "the stall log")
    guest.systemctl("stop", "tracedd-upload")


# Enabling a unit outlasts the harness's reset.
@pytest.mark.guest(disposable=True)
def test_the_guide_works_as_written(guest):
    guest.put("/run/systemd/system/tracedd-upload@.service.d/soon.conf",
              "[Service]\nRestartSec=8s\n")
    guest.run("systemctl cat tracedd-upload | sed 's/--every 1min/--every 15s/' "
              ">/tmp/unit && mv /tmp/unit /run/systemd/system/tracedd-upload.service")
    # No rules: the tools' starts can keep an emulated CPU busy for long enough to fire them.
    guest.start_daemon(config="[Daemon]\nOnSave=tracedd-upload@.service\n",
                       sessions={"flight": "[Session]\n"})
    check_endpoint(guest)

    # The slow starts overlap.
    [scrape] = blocks("Scrape it", "yaml")
    guest.put("prometheus.yml", "global: {scrape_interval: 3s}\n" + scrape)
    prometheus = guest.spawn(["prometheus", "--config.file=prometheus.yml",
                              "--storage.tsdb.path=tsdb", f"--web.listen-address={PROMETHEUS}"])
    set_up_upload, start_server = blocks("Upload logs and traces", "sh")
    guest.put("/var/lib/tracedd/stalls.d/stalls.jsonl", lines(row(0)))
    follow(guest, set_up_upload)
    check_prometheus(guest)
    prometheus.kill()
    check_upload(guest, start_server)

    guest.systemctl("restart", "tracedd")
    guest.run(["curl", "-sSf", f"{ENDPOINT}/metrics"])
    guest.systemctl("stop", "tracedd")
    guest.wait_for(f"! curl -s {ENDPOINT}/metrics")
    assert guest.daemon_pid() == 0
