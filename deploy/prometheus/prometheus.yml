# Give each cluster a job of its own whose name starts with "redoubt": the rules count primaries by job.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: redoubt
    static_configs:
      - targets: ["db1:7421", "db2:7421"]
