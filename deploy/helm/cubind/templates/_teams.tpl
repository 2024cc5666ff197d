{{/* What the chart makes of `mode`. A release that has a DaemonSet keeps it unless a mode is given. */}}
{{- define "cubind.mode" -}}
{{- $earlier := and .Release.IsUpgrade (lookup "apps/v1" "DaemonSet" .Release.Namespace (include "cubind.name" .)) }}
{{- $mode := .Values.mode | default (empty $earlier | ternary "pod" "daemonset") }}
{{- if not (has $mode (list "pod" "sidecar" "daemonset" "pool")) }}
{{- fail "mode must be pod, sidecar, daemonset or pool" }}
{{- end }}
{{- $mode }}
{{- end }}

{{/* The namespaces that get a signing key and a prefix of their own, as a JSON list. */}}
{{- define "cubind.namespaces" -}}
{{- $names := .Values.valkey.enabled | ternary (list .Release.Namespace) list }}
{{- if eq (include "cubind.mode" .) "pod" }}
{{- $names = .Values.pod.namespaces | default (list .Release.Namespace) | toStrings | uniq }}
{{- end }}
{{- range $names }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" .) }}
{{- fail (printf "pod.namespaces: %q is not the name of a namespace" .) }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* The secret that all keys and passwords are derived from. It is made once, and then kept. */}}
{{- define "cubind.seed" -}}
{{- if not .Values.seed }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (printf "%s-seed" (include "cubind.name" .)) }}
{{- $_ := set .Values "seed" (dig "data" "seed" "" $kept | b64dec | default (randAlphaNum 48)) }}
{{- end }}
{{- if lt (len (toString .Values.seed)) 32 }}
{{- fail "seed needs at least 32 characters; make one with `openssl rand -hex 32`" }}
{{- end }}
{{- .Values.seed }}
{{- end }}

{{/* Takes the root, a purpose and a namespace. */}}
{{- define "cubind.secretFor" -}}
{{ printf "%s %s %s" (index . 1) (index . 2) (include "cubind.seed" (first .)) | sha256sum }}
{{- end }}

{{/* Takes the root and a namespace. */}}
{{- define "cubind.valkeyUrl" -}}
{{- $root := first . -}}
redis://cubind-{{ last . }}@{{ include "cubind.name" $root }}-valkey.{{ $root.Release.Namespace }}.svc?prefix=cubind-{{ last . }}&password-file=/etc/cubind-pod/valkey-password
{{- end }}

{{/* Takes a URL of sharedCaches and a namespace, and gives that namespace's part of the cache. */}}
{{- define "cubind.urlFor" -}}
{{- $parts := splitn "?" 2 (first .) }}
{{- $options := $parts._1 | default "" }}
{{- if not (hasPrefix "redis" (lower $parts._0)) -}}
{{ trimSuffix "/" $parts._0 }}/{{ last . }}{{ if $options }}?{{ $options }}{{ end }}
{{- else if regexMatch "(?i)(^|&)prefix=" $options -}}
{{ $parts._0 }}?{{ regexReplaceAll "(?i)((^|&)prefix=[^&]*)" $options (printf "${1}-%s" (last .)) }}
{{- else -}}
{{ $parts._0 }}?prefix=cubind-{{ last . }}{{ if $options }}&{{ $options }}{{ end }}
{{- end }}
{{- end }}

{{/* A value as a flag takes it. Helm reads a number as a float, which it would print as 1e+10. */}}
{{- define "cubind.text" -}}
{{ if and (kindIs "float64" .) (eq (floor .) .) }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* Takes a name and a value, and gives a line of a daemon's configuration file. */}}
{{- define "cubind.setting" -}}
{{- $value := include "cubind.text" (last .) }}
{{- if regexMatch "[\"\\r\\n]" (print (first .) $value) }}
{{- fail (printf "the value of %s may hold no quotation mark and no line break" (first .)) }}
{{- end -}}
{{ first . }} = "{{ $value }}"
{{- end }}
