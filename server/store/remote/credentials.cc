#include "server/store/remote/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/base/source_text.h"
#include "common/base/text.h"

namespace cubind {

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadTextFile(path));
  absl::StripAsciiWhitespace(&secret);
  if (secret.empty()) return InvalidRequest(Quoted(path), " is empty");
  if (std::ranges::any_of(secret, absl::ascii_iscntrl)) {
    return InvalidRequest(Quoted(path), " must hold one line of text");
  }
  return secret;
}

}  // namespace cubind
