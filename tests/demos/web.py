"""Shows a small web application, which has no guard, through a switchover and the loss of its primary."""

import time

from harness import Cluster, Node, query
from harness.archives import Archive
from harness.proxies import Client, Load, option_of, proxy_status, web_nodes
from harness.waiting import wait_until


def post(node: Node, text: str) -> None:
    start = time.monotonic()
    reply = Client(node).post(text)
    print(f"POST to {node}'s proxy: {reply.status} from the application on {reply.node},",
          f"after {time.monotonic() - start:.2f} s.", flush=True)
    assert reply.status == 201


def main() -> None:
    with Cluster() as cluster:
        print(f"Starting two nodes in {cluster.folder}. A folder stands in for their bucket.", flush=True)
        a, b = web_nodes(cluster, "ab", *Archive(cluster).failover(2))
        for node in (a, b):
            print(f"The proxy of {node} is at http://{option_of(node, '--proxy')}/notes")
        post(b, "first")

        print("\nFour clients write and read through both proxies, and the primary moves to b.", flush=True)
        with Load([a, b]) as load:
            load.advance(200)
            print(f"$ redoubt promote\n{b.cli('promote').out}", end="")
            load.advance(200)
        print(f"They wrote {len(load.written)} notes, and {len(load.failures)} requests failed.")
        post(a, "second")

        print("\nkill -9 of b. The proxy of a holds the next request until a has taken over.", flush=True)
        b.kill()
        wait_until(lambda: proxy_status(a)["destination"] != b.address, "a to notice")
        post(a, "third")
        kept = {text for text, in query(a.db, "SELECT text FROM note")}
        missing = {*load.written, "first", "second", "third"} - kept
        print(f"\n$ redoubt status\n{a.cli('status').out}")
        print(f"Of the notes that clients saw succeed, {len(missing)} are missing.")
        assert not missing and not load.failures


if __name__ == "__main__":
    main()
