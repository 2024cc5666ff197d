{{- if .Values.warm.enabled }}
{{- if not (and (or .Values.sharedCaches .Values.valkey.enabled) .Values.warm.recordings) }}
{{- fail "warm needs warm.recordings to compile, and sharedCaches to keep the results in" }}
{{- end }}
{{- if eq (include "cubind.mode" .) "pod" }}
{{- fail "warm fills no namespace's part of the cache; with mode=pod, set bundle.path instead" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "cubind.name" . }}-warm
  labels: {{- include "cubind.labels" (list . "warm") | nindent 4 }}
  annotations:
    # Before an install, neither the chart's Valkey nor its service account exists.
    helm.sh/hook: {{ or .Values.valkey.enabled .Values.serviceAccount.create | ternary "post" "pre" }}-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "cubind.labels" (list . "warm") | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      initContainers:
        {{- include "cubind.importBundle" . | nindent 8 }}
        - restartPolicy: Always
          {{- include "cubind.daemon" (dict "root" . "oneTenant" true) | nindent 10 }}
      containers:
        - name: warm
          {{- include "cubind.container" . | nindent 10 }}
          command: [cubin, warm]
          args:
            {{- with .Values.warm.arch }}
            - {{ printf "--arch=%s" . | quote }}
            {{- end }}
            {{- range .Values.warm.recordings }}
            - {{ printf "/recordings/%s" . | quote }}
            {{- end }}
          volumeMounts:
            - {name: cubind-socket, mountPath: /run/cubind}
            - {name: recordings, mountPath: /recordings, readOnly: true}
      {{- include "cubind.pod" . | nindent 6 }}
        {{- include "cubind.podVolumes" . | nindent 8 }}
        - name: recordings
          persistentVolumeClaim:
            claimName: {{ required "set warm.claim to the claim that has the recordings" .Values.warm.claim | quote }}
            readOnly: true
{{- end }}
