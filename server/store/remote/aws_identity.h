#pragma once

#include <mutex>
#include <string>

#include "absl/time/time.h"
#include "common/base/mutex.h"
#include "server/store/remote/aws_profile.h"
#include "server/store/remote/http_client.h"

namespace cubind {

// The URL of one of Amazon's own services.
std::string AmazonEndpoint(absl::string_view service, absl::string_view region);

// The code in an error page, such as `AccessDenied`, or empty. The rest of the page can repeat the
// request's credentials.
std::string AwsErrorCode(absl::string_view page);

struct AwsCredentials {
  std::string key_id;
  std::string secret;
  // May be empty.
  std::string session_token;
  absl::Time expiry = absl::InfiniteFuture();
};

// Finds credentials where AWS's own tools do, and in their order, but never in a machine's instance
// metadata. It renews those that expire. No error quotes a secret. Thread-safe.
class AwsIdentity {
 public:
  static constexpr std::chrono::seconds kLongestFetch{10};

  // `client` must outlive this.
  AwsIdentity(HttpClient& client, std::string region)
      : client_(client), region_(std::move(region)) {}

  // Fails unless some source of credentials is set up. It asks no server, and runs no program.
  static absl::Status CheckSetUp();

  absl::StatusOr<AwsCredentials> Credentials();
  // For when a server has refused them, as it does once they are revoked.
  void RenewSoon();

 private:
  enum class Source { kKeys, kWebIdentity, kProcess, kContainer };
  struct Choice {
    Source source;
    AwsCredentials keys;
    // For kWebIdentity.
    std::string token_file, role, session;
  };

  static absl::StatusOr<Choice> Choose(const AwsProfile& profile);
  absl::StatusOr<AwsCredentials> FromWebIdentity(const Choice& choice, const AwsProfile& profile);
  absl::StatusOr<AwsCredentials> FromContainer();
  absl::StatusOr<std::string> Ask(const std::string& whom, HttpRequest request);

  HttpClient& client_;
  const std::string region_;
  // Held while credentials are being fetched.
  std::mutex renewing_;
  Mutex mutex_;
  absl::StatusOr<AwsCredentials> kept_ ABSL_GUARDED_BY(mutex_);
  absl::Time fetched_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  absl::Time renew_at_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace cubind
