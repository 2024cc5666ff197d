# For `promtool test rules`: each alert fires for the daemon `bad`, and none for `good`.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cubind", instance="good"}', values: 1x300}
      - {series: 'up{job="cubind", instance="bad"}', values: 0x300}
      - {series: 'cubind_ready{instance="good"}', values: 1x300}
      - {series: 'cubind_ready{instance="bad"}', values: 0x300}
      - {series: 'cubind_requests_total{instance="good", outcome="ok"}', values: 0+90x300}
      - {series: 'cubind_requests_total{instance="good", outcome="timeout"}', values: 0+1x300}
      - {series: 'cubind_requests_total{instance="good", outcome="compile_error"}', values: 0+50x300}
      - {series: 'cubind_requests_total{instance="bad", outcome="ok"}', values: 0+90x300}
      - {series: 'cubind_requests_total{instance="bad", outcome="timeout"}', values: 0+10x300}
      - {series: 'cubind_workers_limit{instance="good"}', values: 8x300}
      - {series: 'cubind_workers_limit{instance="bad"}', values: 8x300}
      - {series: 'cubind_queued_compiles{instance="good"}', values: 20x300}
      - {series: 'cubind_queued_compiles{instance="bad"}', values: 40x300}
      - {series: 'cubind_audit_mismatches_total{instance="good"}', values: 0x300}
      - {series: 'cubind_audit_mismatches_total{instance="bad"}', values: 1x300}
      - {series: 'cubind_compiles_total{instance="good"}', values: 0+60x300}
      - {series: 'cubind_compiles_total{instance="bad"}', values: 0+60x300}
      - {series: 'cubind_evictions_total{instance="good"}', values: 7x300}
      - {series: 'cubind_evictions_total{instance="bad"}', values: 0+60x300}
      - {series: 'cubind_shared_cache_up{instance="good"}', values: 1x297 0 1}
      - {series: 'cubind_shared_cache_up{instance="bad"}', values: 0x300}
      - {series: 'cubind_shared_cache_writes_total{instance="good", result="written"}', values: 0+9x300}
      - {series: 'cubind_shared_cache_writes_total{instance="bad", result="dropped"}', values: 0+9x300}
      - {series: 'cubind_shared_cache_reads_total{instance="good", result="absent"}', values: 0+9x300}
      - {series: 'cubind_shared_cache_reads_total{instance="bad", result="rejected"}', values: 0+9x300}
      - {series: 'cubind_uncached_seconds_total{instance="good", engine="gcc", reason="not_a_compile"}', values: 0+30x300}
      - {series: 'cubind_uncached_seconds_total{instance="good", engine="gcc", reason="option"}', values: 0+1x300}
      - {series: 'cubind_uncached_seconds_total{instance="bad", engine="gcc", reason="option"}', values: 0+30x300}
      - {series: 'cubind_artifact_fetches_total{instance="good", result="hit"}', values: 0+900x300}
      - {series: 'cubind_artifact_fetches_total{instance="good", result="miss"}', values: 0+90x300}
      - {series: 'cubind_artifact_fetches_total{instance="bad", result="hit"}', values: 0+9000x150 1350000x150}
      - {series: 'cubind_artifact_fetches_total{instance="bad", result="miss"}', values: 0+900x300}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 299m
        exp_samples:
          - {labels: '{instance="bad"}', value: 11}
