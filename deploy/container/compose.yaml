# A primary and a standby, with dashboards at http://127.0.0.1:7421/ and :7422.
#   docker compose up -d
#   docker compose exec a sqlite3 app.db 'CREATE TABLE t(x); INSERT INTO t VALUES (1)'
#   docker compose exec b sqlite3 app.db 'SELECT * FROM t'
#   docker compose exec b redoubt promote
# Your application mounts its node's volume, and runs as user 1000.
name: redoubt

x-node: &node
  build: {context: ../.., dockerfile: deploy/container/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  a:
    <<: *node
    hostname: a
    # After the first start, put --follow b:7420 in place of --create: a lost volume is then seeded again.
    command: serve app.db --listen 0.0.0.0:7420 --http 0.0.0.0:7421 --create
    volumes: ["a:/data", "key:/etc/redoubt"]
    ports: ["127.0.0.1:7421:7421"]
  b:
    <<: *node
    hostname: b
    command: serve app.db --listen 0.0.0.0:7420 --http 0.0.0.0:7421 --follow a:7420
    volumes: ["b:/data", "key:/etc/redoubt:ro"]
    ports: ["127.0.0.1:7422:7421"]
    # Not "healthy": a primary that restarts is not, until it has heard from its standby.
    depends_on: [a]

volumes: {a: {}, b: {}, key: {}}
