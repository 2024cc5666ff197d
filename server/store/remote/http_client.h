// libcurl brings some thirty libraries with it, so it is loaded only by a daemon that needs it.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "server/store/remote/connection_pool.h"
#include "server/store/remote/location.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {

struct HttpRequest {
  std::string url;
  // If set, this is a PUT, or the POST of a form.
  const std::string* body = nullptr;
  bool is_post = false;
  bool avoids_proxy = false;
  // `Name: value`.
  std::vector<std::string> headers;
  // For Basic authentication or, with `sigv4` as CURLOPT_AWS_SIGV4 takes it, for signing.
  std::string user;
  std::string password;
  std::string sigv4;
  // A longer answer is limit_exceeded.
  uint64_t limit = 0;
};

struct HttpResponse {
  long status = 0;
  std::string etag;
  // Google's number for this content of an object.
  std::string generation;
  // From the header Retry-After, or zero.
  std::chrono::seconds retry_after{0};
  std::string body;
};

// Keeps connections open, and follows no redirect. Thread-safe.
class HttpClient {
 public:
  // Takes its TLS files from `location`.
  static absl::StatusOr<std::unique_ptr<HttpClient>> Open(const Location& location, bool sigv4);
  ~HttpClient();

  // The request may reach the server twice.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request, TransferDeadline& deadline);

 private:
  struct Library;
  struct Handles;

  explicit HttpClient(Location location);
  void Prepare(void* easy, const HttpRequest& request) const;
  absl::StatusOr<HttpResponse> SendOn(const Handles& handles, const HttpRequest& request,
                                      TransferDeadline& deadline) const;
  absl::Status Perform(const Handles& handles, const TransferDeadline& deadline) const;

  const Location location_;
  const std::unique_ptr<Library> curl_;
  ConnectionPool<Handles> connections_;
};

}  // namespace cubind
