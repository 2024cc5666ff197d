// Secrets come from files and the standard environment variables, and from nowhere else. Files are
// read at each use, so they can be replaced while the daemon runs. No error quotes a secret.
#pragma once

#include <string>

#include "common/base/status.h"

namespace cubind {

// A file of one line. Space around it is dropped.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

struct AwsCredentials {
  std::string key_id;
  std::string secret;
  // May be empty.
  std::string session_token;
};

// From AWS_ACCESS_KEY_ID and the related variables, or else the AWS_PROFILE in the shared
// credentials file.
absl::StatusOr<AwsCredentials> FindAwsCredentials();

}  // namespace cubind
