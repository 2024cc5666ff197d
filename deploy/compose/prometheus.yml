global:
  scrape_interval: 15s
rule_files:
  - ../monitoring/alerts.yml
scrape_configs:
  - job_name: cubind
    static_configs:
      - targets: ["cubind:9464"]
