// Uses only GET and PUT, which is all that WebDAV, a Bazel cache and S3 have in common. Paths are
// those of a cache folder, so a web server can also publish a cache folder.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/records/cache_folder.h"
#include "server/store/remote/aws_identity.h"
#include "server/store/remote/credentials.h"
#include "server/store/remote/http_client.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {
namespace {

constexpr uint64_t kLargestErrorPage = 1 << 20;

bool IsPlainName(absl::string_view text, absl::string_view also) {
  return std::ranges::all_of(
      text, [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(also, c); });
}

std::string OptionOr(const Location& location, const std::string& name, const std::string& other) {
  return location.Option(name).empty() ? other : location.Option(name);
}

absl::StatusOr<std::string> BucketUrl(const Location& location, const AwsProfile& profile,
                                      const std::string& region) {
  const std::string& bucket = location.authority;
  if (!IsPlainName(region, "-_")) {
    return InvalidRequest("the region ", Quoted(region),
                          " may have only letters, digits, - and _; ",
                          "it comes from ?region=, AWS_REGION or the AWS profile");
  }
  if (!location.user.empty() || !IsPlainName(bucket, "-._") ||
      !IsPlainName(location.path, "-._/")) {
    return InvalidRequest("write s3://BUCKET/PREFIX in letters, digits and -._, and give a server ",
                          "as ?endpoint=https://HOST");
  }
  const std::string style = profile.Setting("s3.addressing_style");
  const std::string addressing = OptionOr(location, "addressing", style == "auto" ? "" : style);
  if (!addressing.empty() && addressing != "virtual" && addressing != "path") {
    return InvalidRequest("the addressing is either path or virtual");
  }
  const std::string endpoint = OptionOr(location, "endpoint", profile.EndpointOf("s3"));
  const absl::StatusOr<Location> server =
      Location::Parse(endpoint.empty() ? AmazonEndpoint("s3", region) : endpoint);
  if (!server.ok() || server->kind != Location::Kind::kHttp || !server->user.empty()) {
    return InvalidRequest("write the S3 endpoint as https://HOST[:PORT] or http://HOST[:PORT]");
  }
  // Amazon's certificate does not cover a bucket with a dot in its name.
  const bool in_host = addressing.empty() ? endpoint.empty() && !absl::StrContains(bucket, '.')
                                          : addressing == "virtual";
  if (!in_host) return absl::StrCat(server->ToString(), "/", bucket, location.path);
  if (absl::StartsWith(server->authority, "[") ||
      server->authority.find_first_not_of("0123456789.:") == std::string::npos) {
    return InvalidRequest("addressing=virtual needs an endpoint with a name, not an IP address");
  }
  return absl::StrCat(server->scheme, "://", bucket, ".", server->authority, server->path,
                      location.path);
}

class HttpBackend final : public RemoteBackend {
 public:
  // `region` is empty unless requests are signed.
  HttpBackend(Location location, std::string base, std::string region,
              std::unique_ptr<HttpClient> client)
      : location_(std::move(location)),
        base_(std::move(base)),
        region_(std::move(region)),
        is_google_(OptionOr(location_, "dialect",
                            absl::StrContains(base_, "storage.googleapis.com/") ? "google" : "") ==
                   "google"),
        client_(std::move(client)) {}

  absl::StatusOr<Blob> Get(const Digest& key, uint64_t limit, TransferDeadline& deadline) override {
    return GetAt(UrlOf(key), limit, deadline);
  }

  // Only a server that is read and not written can be publishing a daemon's own folder.
  absl::StatusOr<Blob> GetWithdrawal(const Digest& key, uint64_t limit,
                                     TransferDeadline& deadline) override {
    CUBIND_ASSIGN_OR_RETURN(Blob blob, Get(key, limit, deadline));
    if (blob.bytes || !location_.read_only) return blob;
    return GetAt(CacheFolder(WithdrawalFolderOf(base_)).PathOf(key), limit, deadline)
        .value_or(blob);
  }

  // Credentials prove nothing by themselves, since a server may ignore them. So one write is tried
  // without them, under a key that no record has.
  absl::StatusOr<bool> KeepsStrangersOut(const Digest& /*key*/,
                                         TransferDeadline& deadline) override {
    const bool has_credentials =
        !region_.empty() || !location_.user.empty() || !location_.Option("token-file").empty();
    if (!has_credentials) return false;
    const std::string nothing;
    const HttpRequest request{.url = UrlOf(Digest::Of("cubind write without credentials")),
                              .body = &nothing,
                              .headers = {"Content-Type: application/octet-stream"},
                              .limit = kLargestErrorPage};
    CUBIND_ASSIGN_OR_RETURN(const HttpResponse response, client_->Send(request, deadline));
    return response.status == 401 || response.status == 403;
  }

  absl::StatusOr<Blob> GetAt(std::string url, uint64_t limit, TransferDeadline& deadline) {
    HttpRequest request{.url = std::move(url), .limit = std::max(limit, kLargestErrorPage)};
    CUBIND_ASSIGN_OR_RETURN(HttpResponse response, SendWithCredentials(request, deadline));
    if (response.status == 200)
      return Blob{std::move(response.body), is_google_ ? response.generation : response.etag};
    if (response.status == 404 && AwsErrorCode(response.body) != "NoSuchBucket") return Blob{};
    return Refusal("GET", response);
  }

  absl::StatusOr<bool> Put(const Digest& key, const std::string& bytes, const Blob* replaces,
                           TransferDeadline& deadline) override {
    HttpRequest request{.url = UrlOf(key),
                        .body = &bytes,
                        .headers = {"Content-Type: application/octet-stream"},
                        .limit = kLargestErrorPage};
    const std::string condition =
        replaces != nullptr && conditions_work_ ? UnchangedCondition(*replaces) : "";
    if (!condition.empty()) request.headers.push_back(condition);
    CUBIND_ASSIGN_OR_RETURN(const HttpResponse response, SendWithCredentials(request, deadline));
    if (response.status / 100 == 2) return true;
    if (condition.empty()) return Refusal("PUT", response);
    if (response.status == 501 || AwsErrorCode(response.body) == "NotImplemented")
      conditions_work_ = false;
    if (!conditions_work_ || response.status == 412 || response.status == 409) return false;
    return Refusal("PUT", response);
  }

  // Fails for credentials that are missing or cannot be read. It asks no server.
  absl::Status CheckCredentials() {
    HttpRequest trial;
    return region_.empty() ? AddCredentials(trial) : AwsIdentity::CheckSetUp();
  }

 private:
  absl::StatusOr<HttpResponse> SendWithCredentials(HttpRequest& request,
                                                   TransferDeadline& deadline) {
    // Fetching credentials takes none of the server's time.
    if (!region_.empty()) deadline.StartStepOf(AwsIdentity::kLongestFetch);
    CUBIND_RETURN_IF_ERROR(AddCredentials(request));
    if (!region_.empty()) deadline.StartStep().IgnoreError();
    CUBIND_ASSIGN_OR_RETURN(HttpResponse response, client_->Send(request, deadline));
    if (response.status == 400 || response.status == 403) identity_.RenewSoon();
    return response;
  }

  absl::Status AddCredentials(HttpRequest& request) {
    if (!region_.empty()) {
      CUBIND_ASSIGN_OR_RETURN(const AwsCredentials aws, identity_.Credentials());
      request.user = aws.key_id;
      request.password = aws.secret;
      // Google refuses a request that has both its own headers and Amazon's.
      request.sigv4 = is_google_ ? absl::StrCat("goog:goog:", region_, ":storage")
                                 : absl::StrCat("aws:amz:", region_, ":s3");
      const std::string prefix = is_google_ ? "x-goog-" : "x-amz-";
      const Digest digest = request.body == nullptr ? Digest::Of("") : Digest::Of(*request.body);
      request.headers.push_back(prefix + "content-sha256: " + digest.Hex());
      if (!aws.session_token.empty())
        request.headers.push_back(prefix + "security-token: " + aws.session_token);
    } else if (const std::string file = location_.Option("token-file"); !file.empty()) {
      CUBIND_ASSIGN_OR_RETURN(const std::string token, ReadSecret(file));
      request.headers.push_back("Authorization: Bearer " + token);
    } else if (!location_.user.empty()) {
      request.user = location_.user;
      CUBIND_ASSIGN_OR_RETURN(request.password, ReadSecret(location_.Option("password-file")));
    }
    return absl::OkStatus();
  }

  std::string UnchangedCondition(const Blob& blob) const {
    // Google compares an ETag only when it reads. An object that is absent has the generation 0.
    if (is_google_) {
      const std::string generation = blob.bytes ? blob.version : "0";
      const bool is_number =
          !generation.empty() && std::ranges::all_of(generation, absl::ascii_isdigit);
      return is_number ? "x-goog-if-generation-match: " + generation : "";
    }
    if (!blob.bytes) return "If-None-Match: *";
    const bool strong = absl::StartsWith(blob.version, "\"") &&
                        std::ranges::all_of(blob.version, absl::ascii_isgraph);
    return strong ? "If-Match: " + blob.version : "";
  }

  std::string UrlOf(const Digest& key) const {
    return location_.Option("layout") == "bazel" ? absl::StrCat(base_, "/ac/", key.Hex())
                                                 : CacheFolder(base_).PathOf(key);
  }

  absl::Status Refusal(absl::string_view method, const HttpResponse& response) const {
    const std::string code = AwsErrorCode(response.body);
    const char* advice = "";
    if (response.status == 401 || response.status == 403) advice = "; check the credentials";
    if (code == "AccessDenied") advice = "; it must allow GetObject, PutObject and ListBucket";
    if (response.status == 405) advice = "; allow PUT there, or add ?read-only";
    if (response.status / 100 == 3)
      advice = "; redirects are not followed, so check URL and region";
    const std::string message =
        absl::StrCat("it answered ", method, " with HTTP status ", response.status,
                     code.empty() ? "" : " ", code, advice);
    return response.status == 429 || response.status == 503
               ? Throttled(message, response.retry_after)
               : Unavailable(message);
  }

  const Location location_;
  const std::string base_;
  const std::string region_;
  const bool is_google_;
  const std::unique_ptr<HttpClient> client_;
  AwsIdentity identity_{*client_, region_};
  std::atomic<bool> conditions_work_ = true;
};

absl::Status CheckHttpOptions(const Location& location) {
  if (const std::string layout = location.Option("layout");
      !layout.empty() && layout != "bazel" && layout != "folder") {
    return InvalidRequest("the layout is either folder or bazel");
  }
  if (const std::string dialect = location.Option("dialect");
      !dialect.empty() && dialect != "amazon" && dialect != "google") {
    return InvalidRequest("the dialect is either amazon or google");
  }
  if (location.kind == Location::Kind::kHttp &&
      location.user.empty() != location.Option("password-file").empty()) {
    return InvalidRequest("USER@ and ?password-file=FILE go together");
  }
  for (const char* option : {"ca-file", "cert-file", "key-file"}) {
    const std::string file = location.Option(option);
    if (!file.empty()) CUBIND_RETURN_IF_ERROR(ReadFile(file).status());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteBackend>> OpenHttp(const Location& location) {
  CUBIND_RETURN_IF_ERROR(CheckHttpOptions(location));
  std::string base = location.ToString();
  std::string region;
  if (location.kind == Location::Kind::kS3) {
    CUBIND_ASSIGN_OR_RETURN(const AwsProfile profile, AwsProfile::Read());
    region = OptionOr(location, "region", profile.Region());
    if (region.empty()) region = "us-east-1";
    CUBIND_ASSIGN_OR_RETURN(base, BucketUrl(location, profile, region));
    if (!location.Option("anonymous").empty()) region.clear();
  }
  CUBIND_ASSIGN_OR_RETURN(auto client, HttpClient::Open(location, /*sigv4=*/!region.empty()));
  auto backend = std::make_unique<HttpBackend>(location, base, region, std::move(client));
  CUBIND_RETURN_IF_ERROR(backend->CheckCredentials());
  return backend;
}

}  // namespace cubind
