# pod: each pod with the label cubind=enabled starts a daemon of its own. This is the default.
# sidecar: a Job of yours with a daemon beside it. daemonset: one daemon on each node.
# pool: a central Deployment behind a Service.
mode: ""

image:
  # Build it from the Dockerfile, and push it where your nodes can pull it.
  repository: cubind
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# As 10GiB, or a number of bytes.
cacheSize: 10GiB
# Such as redis://valkey or s3://bucket/prefix. See docs/shared-cache.md. Objects from nvcc are taken
# from a cache only if it is signed, refuses writes without credentials, or has ?trusted in its URL.
# With mode=pod, each namespace gets a prefix or a folder of its own there.
sharedCaches: []
# A shared cache in memory, with a user for each namespace. It is empty after a restart.
valkey:
  enabled: false
  image: valkey/valkey:8-alpine
  maxMemory: 3gb
  resources:
    requests: {cpu: 500m, memory: 4Gi}
    limits: {memory: 4Gi}
# The namespaces' signing keys and Valkey's passwords are derived from this. If it is empty, the
# chart makes one and keeps it. Give one where charts are rendered without the cluster, as by Argo CD.
seed: ""
# Results from `cubin run --bundle`, which every daemon serves. `path` is that of a file in
# cubind's image or, with `claim`, in that PersistentVolumeClaim of each pod's namespace. Let uid
# 10001 read it.
bundle:
  path: ""
  claim: ""
# For the daemons that the chart runs, as for S3. With mode=pod, a daemon has its pod's account.
serviceAccount:
  create: false
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}
# For callers who all trust each other: they share results and Triton kernels, and see each other's
# source. Otherwise each uid or token is a tenant, and the pods of one uid share only what the daemon
# has compiled, unless they set the same CUBIND_GUEST_SECRET. A sidecar always has one tenant.
singleTenant: false
# A Secret whose files appear in /etc/cubind/files, for a shared cache's password-file or ca-file.
# With mode=pod, it is in each pod's namespace, and they appear in /etc/cubind-pod.
filesSecret: ""
extraArgs: []
# For credentials such as AWS_ACCESS_KEY_ID.
envFrom: []
# The daemon runs one worker for each core of the CPU limit, as far as the memory allows. One
# compile may use three quarters of the memory limit. See "Memory" in docs/deployment.md.
resources:
  requests: {cpu: 100m, memory: 512Mi}
  limits: {cpu: "4", memory: 4Gi}
# RuntimeDefault keeps workers from sharing warm states, which makes first compiles slower on many
# cores. See docs/internals/prefix-reuse.md.
seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
# More, for the DaemonSet and the Jobs, which must run on GPU nodes.
gpuTolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

pod:
  # Those whose pods may use the label. They must exist. Empty means the release's own.
  namespaces: []
  # Set this to false before Kubernetes 1.36, and use deploy/kustomize instead.
  policy: true
  # More flags for the pods' daemons, such as {workers: 4}.
  settings: {}

# Adds up the counters of the pods' own daemons, for Prometheus to scrape.
statsd:
  enabled: false
  image: prom/statsd-exporter:v0.28.0
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  # HOST:PORT of a StatsD server that you run already, in place of the chart's.
  address: ""

sidecar:
  # Your program. It runs with the shim preloaded.
  image: ""
  command: []
  env: []
  resources:
    limits: {nvidia.com/gpu: 1}
  # Use the image's NVRTC even if the program has another of the same major version.
  anyToolkit: false

daemonset:
  # Folders on the node. Pods mount the first with readOnly, so that none can replace the socket in
  # it, and set CUBIND_ADDRESS to that socket.
  socketPath: /run/cubind
  cachePath: /var/cache/cubind

pool:
  port: 7411
  minReplicas: 2
  maxReplicas: 16
  targetCpuPercent: 70
  maxUnavailable: 1
  resources:
    requests: {cpu: "8", memory: 8Gi}
    limits: {cpu: "8", memory: 8Gi}
  # A kubernetes.io/tls Secret, and a Secret with the key `tokens`. See docs/security.md.
  tlsSecret: ""
  tokensSecret: ""
  # For a trusted network, in place of the two Secrets.
  allowUnauthenticated: false

# A Job that compiles recordings into sharedCaches, at each install or upgrade. Its results are
# hits only for daemons with a single tenant: sidecars, or those with singleTenant set.
warm:
  enabled: false
  # A PersistentVolumeClaim with the recordings, each with its .files folder. Recordings are
  # private at first, so let uid 10001 read them, as with `chmod -R a+rX`.
  claim: ""
  recordings: []
  # Such as "sm_90,sm_100". Empty means the archs that were recorded.
  arch: ""
