#include "server/store/remote/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/process.h"
#include "common/base/source_text.h"
#include "common/base/text.h"

namespace cubind {
namespace {

AwsCredentials ProfileIn(absl::string_view text, const std::string& profile) {
  AwsCredentials found;
  bool inside = false;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line.front() == '[') inside = line == absl::StrCat("[", profile, "]");
    if (!inside) continue;
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits('=', 1));
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    const std::string value(absl::StripAsciiWhitespace(parts.second));
    if (name == "aws_access_key_id") found.key_id = value;
    if (name == "aws_secret_access_key") found.secret = value;
    if (name == "aws_session_token") found.session_token = value;
  }
  return found;
}

absl::StatusOr<AwsCredentials> AwsCredentialsInFile() {
  std::string path = GetEnv("AWS_SHARED_CREDENTIALS_FILE");
  if (path.empty()) path = GetEnv("HOME") + "/.aws/credentials";
  const std::string profile = GetEnv("AWS_PROFILE").empty() ? "default" : GetEnv("AWS_PROFILE");
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  AwsCredentials found = ProfileIn(text.value_or(""), profile);
  if (!found.key_id.empty() && !found.secret.empty()) return found;
  return InvalidRequest(
      "S3 needs credentials, but ",
      text.ok() ? absl::StrCat(Quoted(path), " has no keys for the profile ", Quoted(profile))
                : text.status().message(),
      "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add ?anonymous for a public bucket");
}

std::string TrimmedVariable(const char* name) {
  return std::string(absl::StripAsciiWhitespace(GetEnv(name)));
}

}  // namespace

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadTextFile(path));
  absl::StripAsciiWhitespace(&secret);
  if (secret.empty()) return InvalidRequest(Quoted(path), " is empty");
  if (std::ranges::any_of(secret, absl::ascii_iscntrl)) {
    return InvalidRequest(Quoted(path), " must hold one line of text");
  }
  return secret;
}

absl::StatusOr<AwsCredentials> FindAwsCredentials() {
  AwsCredentials found{TrimmedVariable("AWS_ACCESS_KEY_ID"),
                       TrimmedVariable("AWS_SECRET_ACCESS_KEY"),
                       TrimmedVariable("AWS_SESSION_TOKEN")};
  if (found.key_id.empty() != found.secret.empty()) {
    return InvalidRequest("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }
  if (found.key_id.empty()) {
    CUBIND_ASSIGN_OR_RETURN(found, AwsCredentialsInFile());
  }
  if (std::ranges::any_of(found.key_id + found.session_token, absl::ascii_iscntrl)) {
    return InvalidRequest("the AWS key id or session token has a control character in it");
  }
  return found;
}

}  // namespace cubind
