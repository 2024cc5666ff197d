#include "server/rpc/options.h"

namespace cubind {

std::vector<Flag> DaemonFlags(DaemonOptions& options) {
  Limits& limits = options.limits;
  return {
      {"--listen", "ADDR",
       "unix:PATH or HOST:PORT; repeat for more (default: CUBIND_ADDRESS, or the per-user socket)",
       &options.listen},
      {"--socket-mode", "OCTAL", "Who may connect to a Unix socket", &options.socket_mode},
      {"--allow-unauthenticated", "", "Listen beyond loopback though anyone there can connect",
       &options.allow_unauthenticated},
      {"--allow-clear-tokens", "", "Take tokens beyond loopback without TLS",
       &options.allow_clear_tokens},
      {"--allow-unsandboxed", "",
       "Listen beyond loopback though the kernel lacks seccomp or Landlock",
       &options.allow_unsandboxed},
      {"--tls-cert", "FILE", "Use TLS on TCP, with this PEM certificate chain", &options.tls_cert},
      {"--tls-key", "FILE", "Its private key", &options.tls_key},
      {"--tls-client-ca", "FILE", "Demand of TCP callers a certificate from these authorities",
       &options.tls_client_ca},
      {"--tokens", "FILE", "Demand of TCP callers a token from these lines of TENANT TOKEN",
       &options.tokens},

      {"--single-tenant", "", "Let all callers share one cache, because they trust each other",
       &options.single_tenant},
      {"--max-tenants", "N", "The most tenants beside the owner", &options.max_tenants},
      {"--tenant-cache-size", "SIZE",
       "The budget on disk of each (default: a tenth of --cache-size)",
       Bytes{&options.tenant_cache_size}},
      {"--tenant-memory-cache-size", "SIZE",
       "The budget in memory of each (default: a tenth of --memory-cache-size)",
       Bytes{&options.tenant_memory_cache_size}},

      {"--cache-dir", "DIR", "The cache folder (default: cubind in the user's cache folder)",
       &options.cache_dir},
      {"--cache-size", "SIZE", "The budget of the cache folder", Bytes{&options.cache_size}},
      {"--memory-cache-size", "SIZE", "The budget of results in memory",
       Bytes{&options.memory_cache_size}},
      {"--read-only-cache", "DIR",
       "A cache folder that is served but never changed; repeat for more",
       &options.read_only_caches},
      {"--warm", "FILE", "Warm this input of `cubin warm` before reporting ready; repeat for more",
       &options.warm},
      {"--warm-arch", "LIST", "The archs for --warm (default: those that it names)",
       &options.warm_archs},

      {"--toolkit", "DIR",
       "A CUDA root, wheel folder or libnvrtc, instead of those found; repeat for more",
       &options.toolkits},
      {"--workers", "N", "The most compiles at once (default: the usable cores)", &options.workers},
      {"--worker-memory", "SIZE", "The most memory for one compile", Bytes{&options.worker_memory}},
      {"--compile-timeout", "TIME", "The most time for one compile", &options.compile_timeout},
      {"--max-queue", "N", "The most compiles that wait for a worker", &options.max_queue},
      {"--max-calls", "N", "The most open calls; one tenant may have half", &options.max_calls},
      {"--max-pending-size", "SIZE",
       "The most bytes of large requests in hand; one tenant may have half",
       Bytes{&options.max_pending_size}},

      {"--max-file-size", "SIZE", "The largest source or header", Bytes{&limits.file_bytes}},
      {"--max-headers", "N", "The most headers in a compile", &limits.headers},
      {"--max-headers-size", "SIZE", "The most text in all headers", Bytes{&limits.header_bytes}},
      {"--max-options", "N", "The most options in a request", &limits.options},
      {"--max-name-expressions", "N", "The most name expressions", &limits.name_expressions},
      {"--max-targets", "N", "The most archs in a request", &limits.targets},
      {"--max-image-size", "SIZE", "The largest image", Bytes{&limits.image_bytes}},

      {"--client-timeout", "TIME", "How long a client may take to answer or to read",
       &options.client_timeout},
      {"--drain-timeout", "TIME", "How long the work in hand may take after SIGTERM",
       &options.drain_timeout},
      {"--idle-exit", "TIME", "Exit after this long without a request", &options.idle_exit},
      {"--detach", "", "Go into the background once ready", &options.detach},
      {.names = "--log-level",
       .value_name = "LEVEL",
       .help = "debug, info, warn or error",
       .target = &options.log_level,
       .choices = {"debug", "info", "warn", "error"}},
      {"--log-file", "FILE", "Log here rather than to stderr", &options.log_file},
  };
}

}  // namespace cubind
