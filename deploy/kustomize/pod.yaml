# What each pod gains. The kind and the name stand for those of each workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: cubind-install
          image: cubind:0.3.0
          imagePullPolicy: IfNotPresent
          command: [cp, -R, /opt/cubind/bin, /opt/cubind/lib, /opt/cubind-pod/]
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: 500m, memory: 256Mi}
          volumeMounts:
            - {name: cubind-programs, mountPath: /opt/cubind-pod}
      volumes:
        - {name: cubind-programs, emptyDir: {}}
        - {name: cubind-state, emptyDir: {}}
        - name: cubind-settings
          projected:
            sources:
              - secret: {name: cubind-pod, optional: true}
