#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/base/flags/flags.h"
#include "common/plan/limits.h"
#include "server/store/remote/shared_options.h"

namespace cubind {

// The daemon's flags. DaemonFlags says what each means.
struct DaemonOptions {
  std::vector<std::string> listen;
  std::string socket_mode = "666";
  bool allow_unauthenticated = false;
  bool allow_clear_tokens = false;
  bool allow_unsandboxed = false;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string tokens;

  bool single_tenant = false;
  uint64_t max_tenants = 64;
  uint64_t tenant_cache_size = 0;
  uint64_t tenant_memory_cache_size = 0;

  std::string cache_dir;
  uint64_t cache_size = uint64_t{10} << 30;
  uint64_t memory_cache_size = uint64_t{256} << 20;
  std::vector<std::string> read_only_caches;
  std::vector<std::string> warm;
  std::vector<std::string> warm_archs;

  SharedOptions shared;

  std::vector<std::string> toolkits;
  uint64_t workers = 0;
  uint64_t worker_memory = uint64_t{8} << 30;
  std::chrono::milliseconds compile_timeout = std::chrono::seconds(300);
  uint64_t max_queue = 4096;
  uint64_t max_calls = 16'384;
  uint64_t max_pending_size = uint64_t{512} << 20;
  Limits limits;

  bool no_prefix_reuse = false;
  uint64_t prefix_memory = uint64_t{1} << 30;
  uint64_t audit_every = 0;

  std::chrono::milliseconds client_timeout = std::chrono::seconds(10);
  std::chrono::milliseconds drain_delay{0};
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(25);
  std::chrono::milliseconds idle_exit{0};
  bool detach = false;
  std::string log_level = "info";
  std::string log_file;
  std::string log_format = "text";
  std::string metrics;
};

std::vector<Flag> DaemonFlags(DaemonOptions& options);

}  // namespace cubind
