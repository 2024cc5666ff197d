#include "server/main/monitor/status_server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include "common/base/net/address.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr int kLongestHead = 16 << 10;
constexpr int kClientSeconds = 10;

int PortOf(evhttp_bound_socket* bound) {
  // sockaddr_in has its port at the same offset, so this serves IPv4 too.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(evhttp_bound_socket_get_fd(bound), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace

absl::Status StatusServer::Listen(const std::string& text) {
  if (text.empty()) return absl::OkStatus();
  absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok() || address->is_unix()) {
    return InvalidRequest("--metrics: ", Quoted(text), " is not HOST:PORT; write 127.0.0.1:9464 ",
                          "for this machine, or [::]:9464 for the network");
  }
  // By default libevent writes to stderr, which would break a log of JSON lines.
  event_set_log_callback([](int, const char* message) { spdlog::debug("libevent: {}", message); });
  events_ = {event_base_new(), event_base_free};
  if (events_ != nullptr) http_ = {evhttp_new(events_.get()), evhttp_free};
  stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (http_ == nullptr || !stop_) return Unavailable("--metrics: ", ErrnoText());
  evhttp_bound_socket* bound =
      evhttp_bind_socket_with_handle(http_.get(), address->host.c_str(), address->port);
  // As in --listen, [::] means every address, also on a machine without IPv6.
  if (bound == nullptr && address->host == "::") {
    address->host = "0.0.0.0";
    bound = evhttp_bind_socket_with_handle(http_.get(), address->host.c_str(), address->port);
  }
  if (bound == nullptr) {
    return Unavailable("--metrics: cannot listen on ", Quoted(text),
                       "; is the port in use, and the address this machine's?");
  }
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(http_.get(), kLongestHead);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_timeout(http_.get(), kClientSeconds);
  evhttp_set_gencb(
      http_.get(),
      [](evhttp_request* request, void* self) {
        static_cast<StatusServer*>(self)->Answer(request);
      },
      this);
  event_base_once(
      events_.get(), stop_.get(), EV_READ,
      [](int, short, void* events) { event_base_loopbreak(static_cast<event_base*>(events)); },
      events_.get(), nullptr);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { eventfd_write(stop_.get(), 1); });
    event_base_dispatch(events_.get());
  });
  address->port = PortOf(bound);
  spdlog::info("metrics at http://{}/metrics", address->ToString());
  return absl::OkStatus();
}

void StatusServer::Answer(evhttp_request* request) const {
  const absl::string_view path =
      absl::NullSafeStringView(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
  const auto reply = [&](int status, const std::string& body) {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
      evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
    }
    evhttp_send_reply(request, status, nullptr, nullptr);
  };
  if (path == "/metrics") return reply(HTTP_OK, metrics_(ready_));
  if (path == "/healthz" || (path == "/readyz" && ready_)) return reply(HTTP_OK, "ok\n");
  if (path == "/readyz") return reply(HTTP_SERVUNAVAIL, "not ready\n");
  reply(HTTP_NOTFOUND, "there are /metrics, /healthz and /readyz\n");
}

}  // namespace cubind
