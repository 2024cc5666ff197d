#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "server/compile/options.h"

namespace cubind {

// The daemon's flags. server/main/flags.cc says what each means.
struct DaemonOptions : CompilerOptions {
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
  bool no_uploads = false;

  std::vector<std::string> warm;
  std::vector<std::string> warm_archs;

  uint64_t max_calls = 16'384;
  uint64_t max_pending_size = uint64_t{512} << 20;

  std::chrono::milliseconds client_timeout = std::chrono::seconds(10);
  std::chrono::milliseconds drain_delay{0};
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(25);
  std::chrono::milliseconds idle_exit{0};
  bool detach = false;
  bool clean_start = false;
  std::string log_level = "info";
  std::string log_file;
  std::string log_format = "text";
  std::string metrics;
  std::string statsd;
};

}  // namespace cubind
