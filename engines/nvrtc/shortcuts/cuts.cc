#include "engines/nvrtc/shortcuts/cuts.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr size_t kNone = absl::string_view::npos;

// One line as the preprocessor sees it, with its continuations and comments.
struct LogicalLine {
  size_t end = 0;
  // Each comment is a space, and no line break is left.
  std::string text;
  int parentheses = 0;
};

// The end of the literal that starts at `at`, or kNone if it is not a plain one on one line.
size_t EndOfLiteral(absl::string_view source, size_t at) {
  for (size_t i = at + 1; i < source.size() && source[i] != '\n'; ++i) {
    if (source[i] == source[at]) return i + 1;
    if (source[i] == '\\' && (++i == source.size() || absl::ascii_isspace(source[i]))) break;
  }
  return kNone;
}

// The end of the comment that starts at `at`, or kNone. A splice could hide or move it.
size_t EndOfComment(absl::string_view source, size_t at) {
  const bool block = source[at + 1] == '*';
  const size_t end = source.find(block ? "*/" : "\n", at + 2);
  if (end == kNone) return kNone;
  const absl::string_view body = source.substr(at, end - at);
  if (block) return absl::StrContains(body, "*\\") ? kNone : end + 2;
  return absl::EndsWith(absl::StripTrailingAsciiWhitespace(body), "\\") ? kNone : end;
}

// Empty at the end of the source, and for raw strings, digit separators and splices inside a token.
std::optional<LogicalLine> ReadLine(absl::string_view source, size_t at) {
  LogicalLine line;
  while (at < source.size()) {
    absl::string_view rest = source.substr(at);
    const char c = rest.front();
    const char before = line.text.empty() ? ' ' : line.text.back();
    if (c == '\n') {
      line.end = at + 1;
      return line;
    }
    if (c == '\\') {
      if (!absl::ConsumePrefix(&rest, "\\\n") && !absl::ConsumePrefix(&rest, "\\\r\n")) break;
      if (!absl::ascii_isspace(before) && (rest.empty() || !absl::ascii_isspace(rest.front())))
        break;
      at = source.size() - rest.size();
    } else if (absl::StartsWith(rest, "//") || absl::StartsWith(rest, "/*")) {
      at = EndOfComment(source, at);
      line.text += ' ';
    } else if (c == '"' || c == '\'') {
      if (c == '"' ? before == 'R' : IsWordCharacter(before)) break;
      const size_t end = EndOfLiteral(source, at);
      absl::StrAppend(&line.text, rest.substr(0, end - at));
      at = end;
    } else {
      line.parentheses += static_cast<int>(c == '(') - static_cast<int>(c == ')');
      line.text += c;
      ++at;
    }
  }
  return std::nullopt;
}

// The part of a source before any trigraph, digraph for `#`, or line that ends in CR alone.
absl::string_view PlainPart(absl::string_view source) {
  for (const char* odd : {"?\?/", "?\?=", "?\?'", "%:"})
    source = source.substr(0, source.find(odd));
  for (size_t at = source.find('\r'); at != kNone; at = source.find('\r', at + 1)) {
    if (source.substr(at + 1, 1) != "\n") return source.substr(0, at);
  }
  return source;
}

class CutFinder {
 public:
  std::vector<Cut> Find(absl::string_view source) {
    constexpr size_t kMostCuts = 160;
    constexpr size_t kSpacing = 1024;
    std::vector<Cut> cuts = {here_};
    while (cuts.size() < kMostCuts) {
      const std::optional<LogicalLine> line = ReadLine(source, here_.offset);
      if (!line || !Take(*line, source.substr(here_.offset, line->end - here_.offset))) break;
      if (conditionals_ == 0 && parentheses_ == 0 && !mid_statement_ &&
          (here_.after_include || here_.offset >= cuts.back().offset + kSpacing)) {
        here_.digest = Hasher(here_.named ? raw_ : directives_).Finish();
        cuts.push_back(here_);
        here_.after_include = false;
      }
    }
    return cuts;
  }

 private:
  // False if there can be no cut after this line.
  bool Take(const LogicalLine& line, absl::string_view raw) {
    const absl::string_view text = absl::StripAsciiWhitespace(line.text);
    if (absl::StartsWith(text, "#")) {
      if (!TakeDirective(text)) return false;
    } else if (!text.empty()) {
      here_.named = true;
      parentheses_ += line.parentheses;
      mid_statement_ = text.back() != ';' && text.back() != '}';
    }
    raw_.Add(raw);
    here_.offset = line.end;
    here_.line += static_cast<int>(std::count(raw.begin(), raw.end(), '\n'));
    return parentheses_ >= 0 && conditionals_ >= 0;
  }

  bool TakeDirective(absl::string_view text) {
    const absl::string_view rest = absl::StripLeadingAsciiWhitespace(text.substr(1));
    const absl::string_view name =
        rest.substr(0, std::find_if_not(rest.begin(), rest.end(), IsWordCharacter) - rest.begin());
    const absl::string_view operand = absl::StripLeadingAsciiWhitespace(rest.substr(name.size()));
    const auto is = [&](std::initializer_list<absl::string_view> names) {
      return std::find(names.begin(), names.end(), name) != names.end();
    };
    if (is({"if", "ifdef", "ifndef"})) ++conditionals_;
    if (is({"endif"})) --conditionals_;
    if (is({"include"})) {
      here_.after_include = true;
      // A macro may name the file, and what looks like a comment may be part of a <name>.
      if (!absl::StartsWith(operand, "\"") && !absl::StartsWith(operand, "<")) here_.named = true;
      if (absl::StartsWith(operand, "<") && !absl::EndsWith(operand, ">")) return false;
    } else if (is({"if", "elif", "pragma"})) {
      // These expand macros, and so may see their line and file.
      directives_.Add(absl::StrCat(here_.line));
      if (absl::StrContains(operand, "__FILE")) here_.named = true;
    } else if (!is({"define", "undef", "ifdef", "ifndef", "else", "endif", "error"})) {
      return false;
    }
    directives_.Add(text).Add("\n");
    return true;
  }

  Cut here_;
  Hasher raw_;
  Hasher directives_;
  int conditionals_ = 0;
  int parentheses_ = 0;
  bool mid_statement_ = false;
};

}  // namespace

std::vector<Cut> FindCuts(absl::string_view source) { return CutFinder().Find(PlainPart(source)); }

}  // namespace cubind
