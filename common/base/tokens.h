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

  // The good lines, whatever is wrong with others.
  std::vector<Token> tokens;
  // The first thing that is wrong. Having no token at all is one.
  absl::Status problem;
};

}  // namespace cubind
