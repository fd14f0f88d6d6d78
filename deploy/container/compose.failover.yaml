# Adds automatic failover to the pair.
#   docker compose -f compose.yaml -f compose.failover.yaml up -d
#   docker compose exec a redoubt run -- sqlite3 app.db 'CREATE TABLE t(x)'
#   docker compose kill a
# With --min-in-sync 0, the survivor takes writes alone. With 1 it would wait for the other to return.
# Every writer needs the guard. This etcd has no TLS, and is reached only from these containers.
x-etcd: &etcd
  build: {context: ../.., dockerfile: deploy/container/Dockerfile, target: etcd}
  restart: unless-stopped
  environment:
    ETCD_INITIAL_CLUSTER: etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_PRE_VOTE: "true"

services:
  a:
    command: >-
      serve app.db --listen 0.0.0.0:7420 --http 0.0.0.0:7421 --create
      --etcd etcd1:2379,etcd2:2379,etcd3:2379 --min-in-sync 0
  b:
    command: >-
      serve app.db --listen 0.0.0.0:7420 --http 0.0.0.0:7421 --follow a:7420
      --etcd etcd1:2379,etcd2:2379,etcd3:2379 --min-in-sync 0
  etcd1:
    <<: *etcd
    command: --name etcd1 --advertise-client-urls http://etcd1:2379 --initial-advertise-peer-urls http://etcd1:2380
    volumes: ["etcd1:/data"]
  etcd2:
    <<: *etcd
    command: --name etcd2 --advertise-client-urls http://etcd2:2379 --initial-advertise-peer-urls http://etcd2:2380
    volumes: ["etcd2:/data"]
  etcd3:
    <<: *etcd
    command: --name etcd3 --advertise-client-urls http://etcd3:2379 --initial-advertise-peer-urls http://etcd3:2380
    volumes: ["etcd3:/data"]

volumes: {etcd1: {}, etcd2: {}, etcd3: {}}
