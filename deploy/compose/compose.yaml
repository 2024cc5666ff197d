# A daemon with a shared cache and metrics, for this machine alone:
#
#   docker compose up --build
#   CUBIND_ADDRESS=127.0.0.1:7411 cubin compile kernels/saxpy.cu --arch sm_90
name: cubind

services:
  cubind:
    build: ../..
    command:
      - --listen=unix:/run/cubind/socket
      - --listen=0.0.0.0:7411
      # The port is published on loopback only, and each local user is a guest who sees only their
      # own source. Add --tls-cert and --tokens before exposing it.
      - --allow-unauthenticated
      - --shared-cache=redis://valkey?password-file=/etc/valkey-access/password
      - --metrics=0.0.0.0:9464
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["cache:/var/cache/cubind", "valkey-access:/etc/valkey-access:ro"]
    tmpfs: ["/run/cubind:uid=10001,gid=10001", /tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped
    depends_on: [valkey]

  # Every user of a Linux host can reach a container's address, so Valkey needs a password. The
  # first start makes one.
  valkey-password:
    image: valkey/valkey:8
    entrypoint: [sh, -ec]
    command:
      - |
        test -s password || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >password
        echo "requirepass $$(cat password)" >valkey.conf
    working_dir: /etc/valkey-access
    volumes: ["valkey-access:/etc/valkey-access"]
    network_mode: none

  valkey:
    image: valkey/valkey:8
    command:
      - valkey-server
      - /etc/valkey-access/valkey.conf
      - --maxmemory
      - 2gb
      - --maxmemory-policy
      - allkeys-lru
    volumes: ["valkey:/data", "valkey-access:/etc/valkey-access:ro"]
    restart: unless-stopped
    depends_on:
      valkey-password: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/monitoring/alerts.yml:ro
    restart: unless-stopped

volumes:
  cache:
  valkey:
  valkey-access:
