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
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {{ toJson .Values.seccompProfile }}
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
  - {{ printf "--cache-size=%v" $values.cacheSize | quote }}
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
tolerations: {{ toJson .Values.tolerations }}
volumes:
  # For the temporary files of nvcc and ptxas.
  - {name: cubind-scratch, emptyDir: {}}
  {{- if .Values.filesSecret }}
  - {name: cubind-files, secret: {secretName: {{ quote .Values.filesSecret }}}}
  {{- end }}
{{- end }}

{{- define "cubind.podVolumes" -}}
- {name: cubind-socket, emptyDir: {}}
- {name: cubind-cache, emptyDir: {}}
{{- end }}
