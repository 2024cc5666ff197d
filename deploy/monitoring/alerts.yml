# Prometheus alert rules. They expect the daemons in a scrape job whose name starts with `cubind`.
groups:
  - name: cubind
    rules:
      # Requests and fetches of Artifacts together.
      - record: cubind:lookups:increase1h
        expr: |
          sum by (instance, result) (
            increase(cubind_artifact_fetches_total[1h])
            or label_replace(increase(cubind_requests_total{tier="miss"}[1h]), "result", "miss", "", "")
            or label_replace(increase(cubind_requests_total{tier!~"miss|none"}[1h]), "result", "hit", "", ""))
      - record: cubind:hit_rate:1h
        expr: sum by (instance) (cubind:lookups:increase1h{result="hit"}) / sum by (instance) (cubind:lookups:increase1h)
      - record: cubind:lookups:increase1d
        expr: |
          sum by (instance, result) (
            increase(cubind_artifact_fetches_total[1d])
            or label_replace(increase(cubind_requests_total{tier="miss"}[1d]), "result", "miss", "", "")
            or label_replace(increase(cubind_requests_total{tier!~"miss|none"}[1d]), "result", "hit", "", ""))
      - record: cubind:hit_rate:1d
        expr: sum by (instance) (cubind:lookups:increase1d{result="hit"}) / sum by (instance) (cubind:lookups:increase1d)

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

      # Calls such as links and `--version` are not compiles.
      - alert: CubindUncachedTime
        expr: sum by (instance, engine, reason) (increase(cubind_uncached_seconds_total{reason!="not_a_compile"}[1h])) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.engine }} compiles outside the cache for over 10 minutes an hour ({{ $labels.reason }}). `cubin run --report` says why."

      - alert: CubindHitRateFalling
        expr: |
          cubind:hit_rate:1h < cubind:hit_rate:1d - 0.25
          and sum by (instance) (cubind:lookups:increase1h) > 100
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The hit rate of {{ $labels.instance }} is far below that of the past day. `cubin explain --recent` says what changed."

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
