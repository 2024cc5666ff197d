{{- if .Values.warm.enabled }}
{{- if not (and .Values.sharedCaches .Values.warm.recordings) }}
{{- fail "warm needs warm.recordings to compile, and sharedCaches to keep the results in" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "cubind.name" . }}-warm
  labels: {{- include "cubind.labels" (list . "warm") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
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
