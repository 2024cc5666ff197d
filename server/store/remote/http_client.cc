#include "server/store/remote/http_client.h"

#include <curl/curl.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/net/tls.h"
#include "common/base/process.h"
#include "common/base/shared_library.h"

// The functions used, without `curl_`.
// clang-format off
#define CUBIND_CURL_FUNCTIONS(X) \
  X(global_init) X(version_info) X(easy_init) X(easy_reset) X(easy_setopt) X(easy_getinfo) \
  X(easy_strerror) X(easy_cleanup) X(slist_append) X(slist_free_all) X(multi_init) \
  X(multi_add_handle) X(multi_remove_handle) X(multi_perform) X(multi_wait) X(multi_info_read) \
  X(multi_cleanup)
// clang-format on

namespace cubind {
namespace {

// What libcurl's callbacks fill in.
struct Transfer {
  const HttpRequest& request;
  TransferDeadline& deadline;
  HttpResponse response;
  curl_off_t moved = 0;
  bool too_large = false;

  static size_t OnBody(const char* data, size_t /*one*/, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.too_large = transfer.response.body.size() + size > transfer.request.limit;
    if (transfer.too_large) return 0;
    transfer.response.body.append(data, size);
    return size;
  }

  static size_t OnHeader(const char* data, size_t /*one*/, size_t size, void* self) {
    HttpResponse& response = static_cast<Transfer*>(self)->response;
    const std::pair<absl::string_view, absl::string_view> header =
        absl::StrSplit(absl::string_view(data, size), absl::MaxSplits(':', 1));
    const absl::string_view value = absl::StripAsciiWhitespace(header.second);
    if (absl::EqualsIgnoreCase(header.first, "etag")) response.etag = std::string(value);
    if (absl::EqualsIgnoreCase(header.first, "x-goog-generation"))
      response.generation = std::string(value);
    return size;
  }

  static int OnProgress(void* self, curl_off_t, curl_off_t down, curl_off_t, curl_off_t up) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.deadline.AddProgress(std::max<curl_off_t>(down + up - transfer.moved, 0));
    transfer.moved = down + up;
    return 0;
  }
};

}  // namespace

struct HttpClient::Library {
#define CUBIND_DECLARE(name) decltype(&curl_##name) name = nullptr;  // NOLINT
  CUBIND_CURL_FUNCTIONS(CUBIND_DECLARE)
#undef CUBIND_DECLARE
  bool is_bundled = false;

  absl::Status Load() {
    // The portable build brings its own, since it runs in images that have none.
    absl::StatusOr<SharedLibrary> library = SharedLibrary::Open("libcurl-cubind.so.4");
    is_bundled = library.ok();
    if (!library.ok()) library = SharedLibrary::Open("libcurl.so.4");
    if (!library.ok()) library = SharedLibrary::Open("libcurl-gnutls.so.4");
    bool whole = library.ok();
#define CUBIND_FIND(name) whole = whole && library->Find("curl_" #name, name);
    CUBIND_CURL_FUNCTIONS(CUBIND_FIND)
#undef CUBIND_FIND
    if (whole && global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) return absl::OkStatus();
    return InvalidRequest("cannot load libcurl.so.4; install the package libcurl4, or libcurl");
  }
};

// The multi handle holds the connection, and lets us wait on our own TransferDeadline.
struct HttpClient::Handles {
  explicit Handles(const Library& library) : curl(library) {}
  Handles(const Handles&) = delete;
  ~Handles() {
    curl.easy_cleanup(easy);
    curl.multi_cleanup(multi);
  }

  const Library& curl;
  CURL* const easy = curl.easy_init();
  CURLM* const multi = curl.multi_init();
};

HttpClient::HttpClient(Location location)
    : location_(std::move(location)), curl_(std::make_unique<Library>()) {}

HttpClient::~HttpClient() = default;

absl::StatusOr<std::unique_ptr<HttpClient>> HttpClient::Open(const Location& location, bool sigv4) {
  std::unique_ptr<HttpClient> client(new HttpClient(location));
  CUBIND_RETURN_IF_ERROR(client->curl_->Load());
  const curl_version_info_data& info = *client->curl_->version_info(CURLVERSION_FIRST);
  // Earlier versions ignore x-amz-content-sha256, and so sign a binary body wrongly.
  if (sigv4 && info.version_num < CURL_VERSION_BITS(7, 87, 0)) {
    return InvalidRequest("S3 needs libcurl 7.87 or later, and this machine has ", info.version);
  }
  return client;
}

void HttpClient::Prepare(void* easy, const HttpRequest& request) const {
  const auto set = [&](CURLoption option, auto value) { curl_->easy_setopt(easy, option, value); };
  const auto set_text = [&](CURLoption option, const std::string& text) {
    if (!text.empty()) set(option, text.c_str());
  };
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_USERAGENT, "cubind/" CUBIND_VERSION);
  set_text(CURLOPT_URL, request.url);
  set_text(CURLOPT_USERNAME, request.user);
  set_text(CURLOPT_PASSWORD, request.password);
  set_text(CURLOPT_AWS_SIGV4, request.sigv4);
  if (request.avoids_proxy) set(CURLOPT_NOPROXY, "*");
  if (curl_->is_bundled) {
    const char* authorities = SystemAuthoritiesFile();
    set_text(CURLOPT_CAINFO, authorities != nullptr ? authorities : GetEnv("SSL_CERT_FILE"));
  }
  set_text(CURLOPT_CAINFO, location_.Option("ca-file"));
  // libcurl would also trust the system's folder of authorities.
  if (!location_.Option("ca-file").empty()) set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  set_text(CURLOPT_SSLCERT, location_.Option("cert-file"));
  set_text(CURLOPT_SSLKEY, location_.Option("key-file"));
  if (request.body != nullptr) {
    if (!request.is_post) set(CURLOPT_CUSTOMREQUEST, "PUT");
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    set(CURLOPT_POSTFIELDS, request.body->data());
  }
  set(CURLOPT_WRITEFUNCTION, &Transfer::OnBody);
  set(CURLOPT_HEADERFUNCTION, &Transfer::OnHeader);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::OnProgress);
  set(CURLOPT_NOPROGRESS, 0L);
}

absl::Status HttpClient::Perform(const Handles& handles, const TransferDeadline& deadline) const {
  curl_->multi_add_handle(handles.multi, handles.easy);
  const absl::Cleanup remove = [&] { curl_->multi_remove_handle(handles.multi, handles.easy); };
  int count = 0;
  while (curl_->multi_perform(handles.multi, &count) == CURLM_OK && count > 0) {
    if (deadline.passed()) return deadline.Error();
    curl_->multi_wait(handles.multi, nullptr, 0, deadline.MillisecondsLeft(), nullptr);
  }
  const CURLMsg* done = curl_->multi_info_read(handles.multi, &count);
  const CURLcode code = done == nullptr ? CURLE_FAILED_INIT : done->data.result;
  if (code == CURLE_OK) return absl::OkStatus();
  return Unavailable(curl_->easy_strerror(code),
                     code == CURLE_PEER_FAILED_VERIFICATION
                         ? "; check the host's name, or add ?ca-file=FILE"
                         : "");
}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request,
                                              TransferDeadline& deadline) {
  return connections_.Use(deadline, [&](std::unique_ptr<Handles>& handles) {
    if (handles == nullptr) handles = std::make_unique<Handles>(*curl_);
    return SendOn(*handles, request, deadline);
  });
}

absl::StatusOr<HttpResponse> HttpClient::SendOn(const Handles& handles, const HttpRequest& request,
                                                TransferDeadline& deadline) const {
  if (handles.easy == nullptr || handles.multi == nullptr) return Unavailable("libcurl failed");
  curl_slist* headers = nullptr;
  for (const std::string& header : request.headers) {
    headers = curl_->slist_append(headers, header.c_str());
  }
  Transfer transfer{request, deadline};
  Prepare(handles.easy, request);
  curl_->easy_setopt(handles.easy, CURLOPT_HTTPHEADER, headers);
  for (const CURLoption option : {CURLOPT_WRITEDATA, CURLOPT_HEADERDATA, CURLOPT_XFERINFODATA}) {
    curl_->easy_setopt(handles.easy, option, &transfer);
  }
  const absl::Status status = Perform(handles, deadline);
  curl_->easy_getinfo(handles.easy, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  curl_off_t retry_after = 0;
  curl_->easy_getinfo(handles.easy, CURLINFO_RETRY_AFTER, &retry_after);
  transfer.response.retry_after = std::chrono::seconds(retry_after);
  curl_->easy_reset(handles.easy);
  curl_->slist_free_all(headers);
  if (transfer.too_large) return LimitExceeded("it is larger than --shared-max-size");
  CUBIND_RETURN_IF_ERROR(status);
  return std::move(transfer.response);
}

}  // namespace cubind
