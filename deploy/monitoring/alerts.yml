# Prometheus alert rules. They expect the daemons in a scrape job whose name starts with `cubind`.
groups:
  - name: cubind
    rules:
      - alert: CubindDown
        expr: up{job=~"cubind.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log."

      - alert: CubindNotReady
        expr: cubind_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still warming or draining. Read its log."

      # A program that does not compile is not the service's failure.
      - alert: CubindRequestsFailing
        expr: |
          sum by (instance) (rate(cubind_requests_total{
            outcome=~"unavailable|overloaded|timeout|out_of_memory|compiler_crashed"}[10m]))
          / sum by (instance) (rate(cubind_requests_total[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of requests. See `cubin stats` for the kinds."

      - alert: CubindQueueLong
        expr: cubind_queued_compiles > 4 * cubind_workers_limit
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Compiles wait for workers on {{ $labels.instance }}. Add cores, or warm ahead."

      - alert: CubindAuditMismatch
        expr: cubind_audit_mismatches_total > 0
        labels: {severity: critical}
        annotations:
          summary: "Prefix reuse gave a wrong image on {{ $labels.instance }}. Such results are withdrawn. Restart the jobs that got them, and clear their own caches."

      - alert: CubindCacheTooSmall
        expr: rate(cubind_evictions_total[1h]) > 0 and rate(cubind_compiles_total[1h]) > 0.1
        for: 3h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} keeps evicting and compiling. Raise --cache-size."

      - alert: CubindSharedCacheDown
        expr: avg_over_time(cubind_shared_cache_up[5m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} works without {{ $labels.cache }}. `cubin stats` says why."

      - alert: CubindSharedWritesDropped
        expr: rate(cubind_shared_cache_writes_total{result="dropped"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cache }} is full or refuses writes from {{ $labels.instance }}."

      - alert: CubindSharedRecordsRejected
        expr: rate(cubind_shared_cache_reads_total{result="rejected"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cache }} holds damaged or unsigned records. Compare the signing keys."
