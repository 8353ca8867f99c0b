"""A file for `promtool test rules`: the alerts, and each panel of the dashboard, on one fleet."""

import json

from .paths import SOURCE

DASHBOARD = SOURCE / "deploy/fleet/grafana-dashboard.json"
VARIABLES = {"$host": ".*", "$unit": ".*", "$__range": "20m", "$__interval": "20m",
             "$__rate_interval": "5m"}

# A sample a minute. On h1, api's first stall is a long one. On h2, db goes on stalling across a
# restart. h1 to h3 stall on NFS at once. h4 had stalled before it was first scraped. h5 is down.
STALLS = {
    'instance="h1", unit="api", mechanism="disk"': ("_x10 1x10", "_x10 12x10"),
    'instance="h2", unit="db", mechanism="lock"': ("7x9 8x4 1x5", "70x9 73x4 2x5"),
    **{f'instance="h{n}", unit="web", mechanism="nfs"': ("_x19 1 1",) * 2 for n in (1, 2, 3)},
    'instance="h4", unit="old", mechanism="nfs"': ("_x19 9 9", "_x19 99 99"),
}
SERIES = {
    **{f'up{{job="tracedd", instance="h{n}"}}': values
       for n, values in enumerate(["1x20", "1x20", "1x20", "_x19 1 1", "0x20"], 1)},
    **{f'{name}{{job="tracedd", {labels}}}': values[n] for labels, values in STALLS.items()
       for n, name in enumerate(["tracedd_stalls_total", "tracedd_stall_seconds_total"])},
    'tracedd_container_stall_seconds_total{job="tracedd", instance="h1", namespace="shop", '
    'pod="api-1", container="api", mechanism="disk"}': "_x10 12x10",
    **{f'tracedd_runq_behind_seconds_total{{instance="h1", unit="a", holder="{holder}"}}': "0+30x20"
       for holder in ("a", "b", "idle")},
    'tracedd_runq_wait_seconds_count{instance="h1", unit="a"}': "0+99x20",
    'tracedd_explainer_cpu_seconds_total{instance="h1"}': "0+15x20",
    'tracedd_explainer_failed_total{instance="h1"}': "0+1x20",
    'tracedd_explainer_failed_total{instance="h2"}': "0x10 1x9",
    'tracedd_stall_rows_lost_total{instance="h1", destination="journal"}': "0+1x20",
    'tracedd_stall_rows_lost_total{instance="h2", destination="log"}': "0x10 1x9",
    'tracedd_usage_failed_total{instance="h3"}': "0+1x20",
}

ALERTS = [
    'alertname="TraceddDown", instance="h5"',
    'alertname="NoisyNeighbour", instance="h1", unit="a", holder="b"',
    'alertname="ServiceStalls", instance="h1", unit="api", mechanism="disk"',
    'alertname="StallsOnManyHosts", mechanism="nfs"',
    'alertname="TraceddExplainerFails", instance="h1"',
    'alertname="TraceddLosingRows", instance="h2"',
    'alertname="TraceddLosingRows", instance="h3"',
]
PANELS = {
    "Stalls": {"": 6},
    "Time stalled": {"": 20},
    "Hosts that stalled": {"": 3},
    "Hosts that do not answer": {"": 1},
    "Time stalled, by mechanism": {'mechanism="disk"': 12, 'mechanism="lock"': 5,
                                   'mechanism="nfs"': 3},
    "Hosts that stalled at once": {'mechanism="disk"': 1, 'mechanism="lock"': 1,
                                   'mechanism="nfs"': 3},
    "Worst services": {'unit="api", mechanism="disk"': 12, 'unit="db", mechanism="lock"': 5,
                       'unit="web", mechanism="nfs"': 3},
    "Worst containers": {'namespace="shop", container="api", mechanism="disk"': 12},
    "Worst hosts": {'instance="h1"': 13, 'instance="h2"': 6, 'instance="h3"': 1},
    "Waiting for a CPU behind another unit": {'unit="a", holder="b"': 0.5},
    "CPU for explaining stalls": {'instance="h1"': 0.25},
}


def case(expression, expected):
    for name, value in VARIABLES.items():
        expression = expression.replace(name, value)
    return {"expr": expression, "eval_time": "20m", "exp_samples": [
        {"labels": f"{{{labels}}}", "value": value} for labels, value in expected.items()]}


def text(rules_path):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    cases = [case(target["expr"], PANELS[panel["title"]])
             for panel in panels for target in panel["targets"]]
    assert len(cases) == len(PANELS)
    cases.append(case("count by (alertname, instance, unit, holder, mechanism) "
                      '(ALERTS{alertstate="firing"})', dict.fromkeys(ALERTS, 1)))
    series = [{"series": name, "values": values} for name, values in SERIES.items()]
    return json.dumps({"rule_files": [str(rules_path)], "tests": [
        {"interval": "1m", "input_series": series, "promql_expr_test": cases}]})
