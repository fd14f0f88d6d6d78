"""Health checks and metrics, with a real Prometheus and a real HAProxy."""

import json
import re
import subprocess
import sys
from urllib.parse import urlencode

from harness import BANK, ROOT, bank, wait_until
from harness.archives import Archive
from harness.certificates import Authority
from harness.etcd import Etcd
from harness.processes import run
from harness.web import fetch

DEPLOY = ROOT / "deploy"


def codes(node):
    found = [fetch(node.http, path)[0] for path in ("/health", "/primary", "/replica?lag=5s")]
    return found if found == [
        fetch(node.http, path, "HEAD")[0] for path in ("/health", "/primary", "/replica?lag=5s")
    ] else None


def test_checks(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary, http=True)
    assert (codes(primary), codes(standby)) == ([200, 200, 503], [200, 503, 200])
    assert json.loads(fetch(standby.http, "/status")[1])["databases"][0]["role"] == "standby"
    assert [fetch(standby.http, path)[0]
            for path in ("/replica?lag=soon", "/health?database=x", "/x")] == [400, 503, 404]
    assert fetch(primary.http, "/status", "POST")[0] >= 400
    assert fetch(standby.http, "/replica?max_lag=1s")[0] == 400
    primary.pause()
    wait_until(lambda: codes(standby) == [503] * 3, "the standby to fail its checks")
    assert primary.address in fetch(standby.http, "/health")[1]


def test_prometheus_scrapes_and_every_grafana_query_has_data(cluster):
    options = Etcd(cluster, tls=True).options()
    primary = cluster.primary(*options, *Archive(cluster).options(), "--group", "shop", schema=BANK,
                              http=True)
    nodes = [primary, cluster.standby(primary, *options, name='b"\\{}', http=True),
             cluster.standby(primary, "--tables", name="r", http=True)]
    cluster.bank_writer(primary, pause=0.1)
    authority = Authority(cluster.folder, "ca")
    certified = cluster.node("t", "--create", "--database", "other", http=True)
    certified.tls = authority.options(authority.issue("t"))
    nodes.append(certified.start())
    for node in nodes:
        metrics = fetch(node.http, "/metrics")[1]
        subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)
    run(["promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml"]).expect(0)

    config = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("15s", "200ms")
    config = config.replace("alerts.yml", str(DEPLOY / "prometheus/alerts.yml"))
    (cluster.folder / "prometheus.yml").write_text(
        re.sub(r"targets: .*", f"targets: {[node.http for node in nodes]}", config))
    address = cluster.address()
    cluster.spawn([
        "prometheus", f"--config.file={cluster.folder}/prometheus.yml", f"--web.listen-address={address}",
        f"--storage.tsdb.path={cluster.folder}/tsdb"
    ])

    def has_data(query):
        code, body = fetch(address, "/api/v1/query?" + urlencode({"query": query}))
        return code == 200 and json.loads(body)["data"]["result"]

    panels = json.loads((DEPLOY / "grafana/redoubt.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    names = set(re.findall(r"redoubt_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert len(queries) > 10 and len(names) > 5
    for query in [*queries, *names]:
        query = query.replace("$job", "redoubt").replace("$database", "app").replace("$__rate_interval", "1m")
        wait_until(lambda: has_data(query), query)


def test_haproxy_follows_a_switchover(cluster):
    nodes = [cluster.primary(schema=BANK, http=True)]
    nodes.append(cluster.standby(nodes[0], http=True))
    writes, reads = cluster.address(), cluster.address()
    config = (DEPLOY / "haproxy/haproxy.cfg").read_text().replace(":8080", writes).replace(":8081", reads)
    for number, node in enumerate(nodes, 1):
        application = cluster.address()
        (node.db.parent / "name").write_text(node.name)
        cluster.spawn(
            [sys.executable, "-m", "http.server", "-b", *application.split(":"), "-d", node.db.parent])
        config = config.replace(f"db{number}:8000 check port 7421",
                                f"{application} check port {node.http.split(':')[1]}")
    (cluster.folder / "haproxy.cfg").write_text(config)
    cluster.spawn(["haproxy", "-db", "-n", "100", "-f", cluster.folder / "haproxy.cfg"])

    def routes():
        return "".join(fetch(address, "/name")[1] for address in (writes, writes, reads, reads))

    wait_until(lambda: routes() == "aabb", "the first routes")
    nodes[1].cli("promote")
    bank.transfer(nodes[1].db, "after")
    wait_until(lambda: routes() == "bbaa", "the routes to change")
