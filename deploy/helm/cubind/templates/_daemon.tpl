{{- define "cubind.name" -}}
{{ if contains "cubind" .Release.Name }}{{ .Release.Name | trunc 53 | trimSuffix "-" }}{{ else }}{{ .Release.Name | trunc 46 | trimSuffix "-" }}-cubind{{ end }}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "cubind.labels" -}}
app.kubernetes.io/name: cubind
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cubind.scrape" -}}
prometheus.io/scrape: "true"
prometheus.io/port: "9464"
{{- end }}

{{/* Settings common to all containers that run cubind's image. */}}
{{- define "cubind.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "cubind.securityContext" . }}
{{- end }}

{{- define "cubind.securityContext" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {{ toJson .Values.seccompProfile }}
{{- end }}

{{/* With equal requests and limits, an init container leaves a pod in the class Guaranteed. */}}
{{- define "cubind.initResources" -}}
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {cpu: 500m, memory: 256Mi}
{{- end }}

{{/* An init container that makes /opt/cubind-pod/kernels of the bundle, if there is one. */}}
{{- define "cubind.importBundle" -}}
{{- with .Values.bundle.path -}}
- name: cubind-bundle
  {{- include "cubind.container" $ | nindent 2 }}
  command:
    - sh
    - -c
    - cubin import "$1" --cache-dir /opt/cubind-pod/kernels && chmod -R a+rX /opt/cubind-pod/kernels
    - sh
    - {{ $.Values.bundle.claim | empty | ternary . (printf "/bundle/%s" .) | quote }}
  {{- include "cubind.initResources" $ | nindent 2 }}
  volumeMounts:
    - {name: cubind-programs, mountPath: /opt/cubind-pod}
    {{- if $.Values.bundle.claim }}
    - {name: cubind-bundle, mountPath: /bundle, readOnly: true}
    {{- end }}
{{- end }}
{{- end }}

{{/* Anyone can write in an emptyDir, so a daemon takes no host code from a folder inside one. */}}
{{- define "cubind.bundleMount" -}}
{{- if .Values.bundle.path -}}
- {name: cubind-programs, subPath: kernels, mountPath: /opt/cubind-kernels, readOnly: true}
{{- end }}
{{- end }}

{{- define "cubind.bundleVolume" -}}
{{- if and .Values.bundle.path .Values.bundle.claim -}}
- {name: cubind-bundle, persistentVolumeClaim: {claimName: {{ quote .Values.bundle.claim }}, readOnly: true}}
{{- end }}
{{- end }}

{{/* The daemon's container. Takes `root`, and optionally `args`, `mounts` and `resources`. */}}
{{- define "cubind.daemon" -}}
{{- $values := .root.Values -}}
name: cubind
{{ include "cubind.container" .root }}
args:
  - --listen=unix:/run/cubind/socket
  - "--metrics=[::]:9464"
  - --log-format=json
  - {{ printf "--cache-size=%s" (include "cubind.text" $values.cacheSize) | quote }}
  {{- if $values.valkey.enabled }}
  - {{ printf "--shared-cache=%s" (include "cubind.valkeyUrl" (list .root .root.Release.Namespace)) | quote }}
  - --signing-key-file=/etc/cubind-pod/signing-key
  {{- end }}
  {{- if $values.bundle.path }}
  - --read-only-cache=/opt/cubind-kernels
  {{- end }}
  {{- if or $values.singleTenant .oneTenant }}
  - --single-tenant
  {{- end }}
  {{- range $values.sharedCaches }}
  - {{ printf "--shared-cache=%s" . | quote }}
  {{- end }}
  {{- range concat (.args | default list) $values.extraArgs }}
  - {{ quote . }}
  {{- end }}
envFrom: {{ toJson $values.envFrom }}
ports:
  - {name: cubind-metrics, containerPort: 9464}
startupProbe:
  httpGet: {path: /readyz, port: 9464}
  periodSeconds: 1
  failureThreshold: 600
readinessProbe:
  httpGet: {path: /readyz, port: 9464}
  periodSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: 9464}
  timeoutSeconds: 5
resources: {{ toJson (.resources | default $values.resources) }}
volumeMounts:
  - {name: cubind-socket, mountPath: /run/cubind}
  - {name: cubind-cache, mountPath: /var/cache/cubind}
  - {name: cubind-scratch, mountPath: /tmp}
  {{- if $values.filesSecret }}
  - {name: cubind-files, mountPath: /etc/cubind/files, readOnly: true}
  {{- end }}
  {{- if $values.valkey.enabled }}
  - {name: cubind-settings, mountPath: /etc/cubind-pod, readOnly: true}
  {{- end }}
  {{- include "cubind.bundleMount" .root | nindent 2 }}
  {{- range .mounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* The end of a pod's spec. It ends in the list of volumes, so the caller can add more. */}}
{{- define "cubind.pod" -}}
# Long enough to finish the requests in progress and the writes to shared caches.
terminationGracePeriodSeconds: 70
# Otherwise a Service named cubind would add variables such as CUBIND_PORT to the environment.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ concat .Values.tolerations (eq (include "cubind.mode" .) "pool" | ternary list .Values.gpuTolerations) | toJson }}
{{- with .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "cubind.name" .) "") }}
serviceAccountName: {{ quote . }}
{{- end }}
volumes:
  # For the temporary files of nvcc and ptxas.
  - {name: cubind-scratch, emptyDir: {}}
  {{- if .Values.filesSecret }}
  - {name: cubind-files, secret: {secretName: {{ quote .Values.filesSecret }}}}
  {{- end }}
  {{- if .Values.valkey.enabled }}
  - {name: cubind-settings, secret: {secretName: {{ include "cubind.name" . }}-pod}}
  {{- end }}
  {{- if .Values.bundle.path }}
  - {name: cubind-programs, emptyDir: {}}
  {{- include "cubind.bundleVolume" . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "cubind.podVolumes" -}}
- {name: cubind-socket, emptyDir: {}}
- {name: cubind-cache, emptyDir: {}}
{{- end }}
