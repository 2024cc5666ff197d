#include "common/base/tokens.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/source_text.h"
#include "common/base/text.h"

namespace cubind {
namespace {

absl::StatusOr<Token> TokenOfWords(const std::vector<std::string>& words) {
  constexpr size_t kShortestToken = 16;
  constexpr size_t kLongestToken = 4096;
  if (words.size() > 2) return InvalidRequest("write TENANT TOKEN, or TOKEN alone");
  const std::string& secret = words.back();
  if (secret.size() < kShortestToken || secret.size() > kLongestToken ||
      !std::all_of(secret.begin(), secret.end(), absl::ascii_isgraph)) {
    return InvalidRequest("a token has ", kShortestToken, " to ", kLongestToken,
                          " printable ASCII characters; make one with `openssl rand -hex 32`");
  }
  return Token{words.size() == 2 ? words.front() : "default", secret};
}

}  // namespace

TokenList TokenList::Parse(absl::string_view text, absl::string_view origin) {
  const absl::StatusOr<std::string> lines = CleanSource(origin, text);
  if (!lines.ok()) {
    return {.problem = InvalidRequest(origin, " has NUL bytes or bad UTF-16; save it as UTF-8")};
  }
  TokenList list;
  absl::flat_hash_set<std::string> seen;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(*lines, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty() || words.front().front() == '#') continue;
    absl::StatusOr<Token> token = TokenOfWords(words);
    if (token.ok() && !seen.insert(token->secret).second) {
      token = InvalidRequest("an earlier line has the same token; give each its own");
    }
    if (token.ok()) {
      list.tokens.push_back(*std::move(token));
    } else {
      list.problem.Update(
          InvalidRequest(origin, ", line ", number, ": ", token.status().message()));
    }
  }
  if (list.tokens.empty()) list.problem.Update(InvalidRequest(origin, " holds no token"));
  return list;
}

TokenList TokenList::Read(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, uint64_t{4} << 20);
  if (!text.ok()) return {.problem = InvalidRequest(text.status().message())};
  return Parse(*text, Quoted(path));
}

}  // namespace cubind
