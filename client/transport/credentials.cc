#include "client/transport/credentials.h"

#include "absl/strings/numbers.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/tokens.h"

namespace cubind {

Credentials CompleteCredentials(Credentials given) {
  const auto fill = [](std::string& field, const char* variable) {
    if (field.empty()) field = GetEnv(variable);
  };
  fill(given.server_ca, "CUBIND_SERVER_CA");
  fill(given.server_name, "CUBIND_SERVER_NAME");
  fill(given.client_cert, "CUBIND_CLIENT_CERT");
  fill(given.client_key, "CUBIND_CLIENT_KEY");
  if (given.token.empty() && given.token_file.empty()) {
    fill(given.token, "CUBIND_TOKEN");
    fill(given.token_file, "CUBIND_TOKEN_FILE");
  }
  if (bool allowed = false; absl::SimpleAtob(GetEnv("CUBIND_ALLOW_CLEAR_TOKENS"), &allowed)) {
    given.allow_clear_tokens |= allowed;
  }
  for (std::string* path :
       {&given.server_ca, &given.client_cert, &given.client_key, &given.token_file}) {
    if (!path->empty() && *path != "system") *path = FromWorkingFolder(*path);
  }
  return given;
}

bool WantsTls(const Credentials& credentials) {
  return !credentials.server_ca.empty() || !credentials.server_name.empty() ||
         !credentials.client_cert.empty() || !credentials.client_key.empty();
}

absl::StatusOr<std::string> TokenOf(const Credentials& credentials) {
  if (credentials.token.empty() && credentials.token_file.empty()) return "";
  const TokenList list = credentials.token.empty()
                             ? TokenList::Read(credentials.token_file)
                             : TokenList::Parse(credentials.token, "the token");
  CUBIND_RETURN_IF_ERROR(list.problem);
  if (list.tokens.size() == 1) return list.tokens.front().secret;
  return InvalidRequest("the client was given ", list.tokens.size(), " tokens; keep only your own");
}

}  // namespace cubind
