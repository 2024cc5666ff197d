#include "server/main/monitor/statsd.h"

#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"

namespace cubind {

StatsdSender::StatsdSender(Address server, std::function<Totals()> read)
    : server_(std::move(server)), read_(std::move(read)) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      // The server's address changes when it is restarted.
      Connect();
      Send();
      MutexLock lock(mutex_);
      stopped_.wait_for(mutex_, stop, std::chrono::seconds(15), [] { return false; });
    }
  });
}

StatsdSender::~StatsdSender() { Send(); }

void StatsdSender::Connect() {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(server_.port);
  if (const int failure = getaddrinfo(server_.host.c_str(), port.c_str(), &hints, &found)) {
    return spdlog::warn("--statsd: cannot resolve {}: {}", server_.host, gai_strerror(failure));
  }
  UniqueFd opened(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool connected = connect(opened.get(), found->ai_addr, found->ai_addrlen) == 0;
  freeaddrinfo(found);
  MutexLock lock(mutex_);
  if (connected) socket_ = std::move(opened);
}

void StatsdSender::Send() {
  MutexLock lock(mutex_);
  if (!socket_) return;
  for (const auto& [series, total] : read_()) {
    const auto& [name, tags] = series;
    // A series starts at zero, or rate() would miss its first count.
    const auto sent = sent_.find(series);
    const double gain = total - (sent == sent_.end() ? 0 : sent->second);
    if (gain <= 0 && sent != sent_.end()) continue;
    const std::string line =
        absl::StrFormat("%s:%.6f|c%s%s", name, gain, tags.empty() ? "" : "|#", tags);
    if (send(socket_.get(), line.data(), line.size(), 0) > 0) sent_[series] = total;
  }
}

}  // namespace cubind
