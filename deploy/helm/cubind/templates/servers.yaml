{{/* A server of one pod. Takes `root`, `name`, `values`, `args`, `port`, `protocol`, and optionally `secret` and `annotations`. */}}
{{- define "cubind.server" -}}
{{- $name := printf "%s-%s" (include "cubind.name" .root) .name }}
{{- $labels := include "cubind.labels" (list .root .name) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{ toJson .annotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
      containers:
        - name: {{ .name }}
          image: {{ quote .values.image }}
          args: {{ toJson .args }}
          {{- include "cubind.securityContext" .root | nindent 10 }}
          resources: {{ toJson .values.resources }}
          {{- with .secret }}
          volumeMounts:
            - {name: settings, mountPath: /etc/settings, readOnly: true}
      volumes:
        - {name: settings, secret: {secretName: {{ . }}}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # A Service with an address would add variables that start with CUBIND_ to the namespace's pods.
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: {{ .name }}, port: {{ .port }}, protocol: {{ .protocol }}}
{{- end }}

{{/* Each namespace's user reaches only that namespace's keys. */}}
{{- define "cubind.valkeyConfig" -}}
save ""
maxmemory {{ include "cubind.text" .Values.valkey.maxMemory | quote }}
maxmemory-policy allkeys-lru
maxclients 20000
protected-mode no
user default off
{{- range include "cubind.namespaces" . | fromJsonArray }}
user cubind-{{ . }} on #{{ include "cubind.secretFor" (list $ "valkey" .) | sha256sum }} ~cubind-{{ . }}:* +get +set +del +pttl +pexpire +eval
{{- end }}
{{- end }}

{{- if .Values.valkey.enabled }}
{{- $secret := printf "%s-valkey" (include "cubind.name" .) }}
{{- $config := include "cubind.valkeyConfig" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  labels: {{- include "cubind.labels" (list . "valkey") | nindent 4 }}
stringData:
  valkey.conf: {{ toJson $config }}
---
{{ include "cubind.server" (dict "root" . "name" "valkey" "values" .Values.valkey "port" 6379 "protocol" "TCP" "secret" $secret
  "args" (list "valkey-server" "/etc/settings/valkey.conf") "annotations" (dict "checksum/config" (sha256sum $config))) }}
{{- end }}

{{- if .Values.statsd.enabled }}
---
{{ include "cubind.server" (dict "root" . "name" "statsd" "values" .Values.statsd "port" 9125 "protocol" "UDP"
  "args" (list "--statsd.listen-udp=:9125" "--web.listen-address=:9102") "annotations" (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9102")) }}
{{- end }}
