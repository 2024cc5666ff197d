#pragma once

#include <atomic>
#include <functional>
#include <memory>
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

  // `HOST:PORT`, or empty to serve nothing.
  absl::Status Listen(const std::string& text);
  void SetReady(bool ready) { ready_ = ready; }

 private:
  void Answer(evhttp_request* request) const;

  const std::function<std::string(bool)> metrics_;
  std::atomic<bool> ready_ = false;
  std::unique_ptr<event_base, void (*)(event_base*)> events_{nullptr, nullptr};
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_{nullptr, nullptr};
  UniqueFd stop_;
  std::jthread thread_;
};

}  // namespace cubind
