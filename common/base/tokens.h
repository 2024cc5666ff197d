// Files of bearer tokens. Each line is `TENANT TOKEN`, or `TOKEN` alone for the tenant `default`.
// Blank lines and lines that start with `#` are skipped. No message here quotes a line.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind {

struct Token {
  std::string tenant;
  std::string secret;
};

struct TokenList {
  // `origin` names the text in messages.
  static TokenList Parse(absl::string_view text, absl::string_view origin);
  static TokenList Read(const std::string& path);

  // The valid lines, even if others are invalid.
  std::vector<Token> tokens;
  // The first error. A file with no token is an error too.
  absl::Status problem;
};

}  // namespace cubind
