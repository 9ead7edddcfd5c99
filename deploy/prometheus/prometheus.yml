# The exporter listens on loopback, so this runs on the access point.
# Give each user's service a fixed port in its dagwarden.toml, such as `port = 9841`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dagwarden
    static_configs:
      - targets: ["127.0.0.1:9841"]
