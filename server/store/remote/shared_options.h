#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace cubind {

// DaemonFlags says what each means.
struct SharedOptions {
  std::vector<std::string> urls;
  std::string signing_key_file;
  // Zero means the default for the kind of server.
  std::chrono::milliseconds timeout{0};
  std::chrono::milliseconds lease = std::chrono::seconds(10);
  std::chrono::milliseconds longest_wait = std::chrono::seconds(300);
  std::chrono::milliseconds flush_timeout = std::chrono::seconds(30);
  uint64_t largest_record = uint64_t{128} << 20;
  uint64_t queue_bytes = uint64_t{256} << 20;
};

}  // namespace cubind
