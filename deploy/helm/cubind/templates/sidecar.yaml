{{- if eq (include "cubind.mode" .) "sidecar" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- include "cubind.labels" (list . "sidecar") | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "cubind.labels" (list . "sidecar") | nindent 8 }}
      annotations: {{- include "cubind.scrape" . | nindent 8 }}
    spec:
      restartPolicy: Never
      initContainers:
        {{- include "cubind.importBundle" . | nindent 8 }}
        - name: cubind-shim
          {{- include "cubind.container" . | nindent 10 }}
          command: [cp, -R, /opt/cubind/bin, /opt/cubind/lib, /shim/]
          volumeMounts:
            - {name: cubind-shim, mountPath: /shim}
        # A native sidecar: it is ready before the program starts, and ends when the program does.
        - restartPolicy: Always
          {{- include "cubind.daemon" (dict "root" . "oneTenant" true) | nindent 10 }}
      containers:
        - name: program
          image: {{ required "set sidecar.image to your program's image" .Values.sidecar.image | quote }}
          {{- with .Values.sidecar.command }}
          command: {{ toJson . }}
          {{- end }}
          env:
            - {name: LD_PRELOAD, value: /opt/cubind/lib/libcubind-shim.so}
            - {name: CUBIND_ADDRESS, value: "unix:/run/cubind/socket"}
            {{- if .Values.sidecar.anyToolkit }}
            - {name: CUBIND_ANY_TOOLKIT, value: "1"}
            {{- end }}
            {{- range .Values.sidecar.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.sidecar.resources }}
          volumeMounts:
            - {name: cubind-shim, mountPath: /opt/cubind, readOnly: true}
            - {name: cubind-socket, mountPath: /run/cubind, readOnly: true}
      {{- include "cubind.pod" . | nindent 6 }}
        {{- include "cubind.podVolumes" . | nindent 8 }}
        - {name: cubind-shim, emptyDir: {}}
{{- end }}
