{{- $namespaces := include "cubind.namespaces" . | fromJsonArray }}
{{- /* A release keeps its seed while another mode has no use for it. */}}
{{- if or $namespaces (lookup "v1" "Secret" .Release.Namespace (printf "%s-seed" (include "cubind.name" .))) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cubind.name" . }}-seed
  labels: {{- include "cubind.labels" (list . "keys") | nindent 4 }}
data:
  seed: {{ include "cubind.seed" . | b64enc }}
{{- end }}
{{- range $namespace := $namespaces }}
---
# Whoever has a signing key chooses its readers' code, so each namespace has one of its own.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cubind.name" $ }}-pod
  namespace: {{ quote $namespace }}
  labels: {{- include "cubind.labels" (list $ "keys") | nindent 4 }}
stringData:
  signing-key: {{ include "cubind.secretFor" (list $ "signing" $namespace) | quote }}
  valkey-password: {{ include "cubind.secretFor" (list $ "valkey" $namespace) | quote }}
  config: |
    signing-key-file = /etc/cubind-pod/signing-key
    {{ include "cubind.setting" (list "cache-size" $.Values.cacheSize) }}
    {{- if $.Values.valkey.enabled }}
    {{ include "cubind.setting" (list "shared-cache" (include "cubind.valkeyUrl" (list $ $namespace))) }}
    {{- end }}
    {{- range $.Values.sharedCaches }}
    {{ include "cubind.setting" (list "shared-cache" (include "cubind.urlFor" (list . $namespace))) }}
    {{- end }}
    {{- if $.Values.bundle.path }}
    read-only-cache = /opt/cubind-kernels
    {{- end }}
    {{- if $.Values.statsd.address }}
    {{ include "cubind.setting" (list "statsd" $.Values.statsd.address) }}
    {{- else if $.Values.statsd.enabled }}
    statsd = {{ include "cubind.name" $ }}-statsd.{{ $.Release.Namespace }}.svc:9125
    {{- end }}
    {{- range $name, $value := $.Values.pod.settings }}
    {{ include "cubind.setting" (list $name $value) }}
    {{- end }}
{{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name | default (include "cubind.name" .) | quote }}
  labels: {{- include "cubind.labels" (list . "account") | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
