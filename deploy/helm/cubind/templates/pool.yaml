{{- if eq (include "cubind.mode" .) "pool" }}
{{- $pool := .Values.pool }}
{{- $labels := include "cubind.labels" (list . "pool") }}
{{- $args := list (printf "--listen=[::]:%d" (int $pool.port)) "--drain-delay=5s" }}
{{- $mounts := list }}
{{- if $pool.tlsSecret }}
{{- $args = concat $args (list "--tls-cert=/etc/cubind/tls/tls.crt" "--tls-key=/etc/cubind/tls/tls.key") }}
{{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/etc/cubind/tls" "readOnly" true) }}
{{- end }}
{{- if and $pool.tokensSecret $pool.tlsSecret }}
{{- $args = append $args "--tokens=/etc/cubind/tokens/tokens" }}
{{- $mounts = append $mounts (dict "name" "tokens" "mountPath" "/etc/cubind/tokens" "readOnly" true) }}
{{- else if and $pool.allowUnauthenticated (not $pool.tokensSecret) }}
{{- $args = append $args "--allow-unauthenticated" }}
{{- else }}
{{- fail "set both pool.tlsSecret and pool.tokensSecret, or else pool.allowUnauthenticated" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{- include "cubind.scrape" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- if .Values.bundle.path }}
      initContainers:
        {{- include "cubind.importBundle" . | nindent 8 }}
      {{- end }}
      containers:
        - {{ include "cubind.daemon" (dict "root" . "args" $args "mounts" $mounts "resources" $pool.resources) | indent 10 | trim }}
      {{- include "cubind.pod" . | nindent 6 }}
        {{- include "cubind.podVolumes" . | nindent 8 }}
        {{- with $pool.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $pool.tokensSecret }}
        - {name: tokens, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int $pool.port }}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "cubind.name" . }}}
  minReplicas: {{ int $pool.minReplicas }}
  maxReplicas: {{ int $pool.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $pool.targetCpuPercent }}}
  behavior:
    # Scale down slowly: a removed daemon's warm states and local cache are lost.
    scaleDown: {stabilizationWindowSeconds: 900}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: {{ $pool.maxUnavailable }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
