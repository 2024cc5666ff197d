# What each container gains. Kustomize leaves this object out of its output.
apiVersion: v1
kind: CubindContainer
metadata:
  name: cubind
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  env:
    - {name: LD_AUDIT, value: /opt/cubind-pod/lib/libcubind-inject.so}
    - {name: CUBIND_STATE_DIR, value: /var/cache/cubind-pod}
    - {name: CUBIND_CONFIG, value: /etc/cubind-pod/config}
  volumeMounts:
    - {name: cubind-programs, mountPath: /opt/cubind-pod, readOnly: true}
    - {name: cubind-state, mountPath: /var/cache/cubind-pod}
    - {name: cubind-settings, mountPath: /etc/cubind-pod, readOnly: true}
