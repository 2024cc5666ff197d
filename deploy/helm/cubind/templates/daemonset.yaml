{{- if eq (include "cubind.mode" .) "daemonset" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- include "cubind.labels" (list . "node") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "cubind.labels" (list . "node") | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "cubind.labels" (list . "node") | nindent 8 }}
      annotations: {{- include "cubind.scrape" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      initContainers:
        {{- include "cubind.importBundle" . | nindent 8 }}
        # The kubelet creates hostPath folders owned by root.
        - name: own-folders
          image: {{ (include "cubind.container" . | fromYaml).image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [chown, "10001:10001", /run/cubind, /var/cache/cubind]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: cubind-socket, mountPath: /run/cubind}
            - {name: cubind-cache, mountPath: /var/cache/cubind}
      containers:
        - {{ include "cubind.daemon" (dict "root" .) | indent 10 | trim }}
      {{- include "cubind.pod" . | nindent 6 }}
        - name: cubind-socket
          hostPath: {path: {{ quote .Values.daemonset.socketPath }}, type: DirectoryOrCreate}
        - name: cubind-cache
          hostPath: {path: {{ quote .Values.daemonset.cachePath }}, type: DirectoryOrCreate}
{{- end }}
