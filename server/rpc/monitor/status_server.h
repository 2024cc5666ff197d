#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "common/base/status.h"
#include "common/base/unique_fd.h"

struct event_base;
struct evhttp;
struct evhttp_request;

namespace cubind {

// /metrics, /healthz and /readyz over HTTP, from a thread of its own. prometheus-cpp's server
// cannot answer 503, so this is libevent's.
class StatusServer {
 public:
  // `metrics` is told whether the daemon is ready.
  explicit StatusServer(std::function<std::string(bool)> metrics) : metrics_(std::move(metrics)) {}
  ~StatusServer();
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;

  // `HOST:PORT`, or empty to serve nothing.
  absl::Status Listen(const std::string& text);
  void SetReady(bool ready) { ready_ = ready; }

 private:
  void Answer(evhttp_request* request) const;

  const std::function<std::string(bool)> metrics_;
  std::atomic<bool> ready_ = false;
  event_base* events_ = nullptr;
  evhttp* http_ = nullptr;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace cubind
