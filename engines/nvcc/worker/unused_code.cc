#include "engines/nvcc/worker/unused_code.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace cubind::engines::nvcc {
namespace {

using Token = absl::string_view;
using Tokens = std::span<const Token>;
using Names = std::vector<Token>;

bool IsAny(Token token, std::initializer_list<Token> words) {
  return std::ranges::find(words, token) != words.end();
}
bool HasAny(Tokens tokens, std::initializer_list<Token> words) {
  return std::ranges::any_of(tokens, [&](Token token) { return IsAny(token, words); });
}
bool InName(char c) { return IsWordCharacter(c) || c == '$' || !absl::ascii_isascii(c); }
bool IsName(Token token) { return !token.empty() && InName(token[0]); }
// Empty past the end.
Token At(Tokens tokens, size_t index) { return index < tokens.size() ? tokens[index] : Token(); }

// How much a token adds to the depth of brackets, angle brackets aside.
int Nesting(Token token) {
  const char c = token[0];
  return static_cast<int>(c == '(' || c == '[' || c == '{') -
         static_cast<int>(c == ')' || c == ']' || c == '}');
}

// The length of the word, literal or mark that `text` starts with.
size_t TokenLength(absl::string_view text) {
  size_t end = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  if (!InName(text[0])) return text.substr(0, 2) == "<<" ? 2 : 1;
  const bool number = absl::ascii_isdigit(text[0]);
  while (end < text.size() && (InName(text[end]) || (number && text[end] == '\''))) ++end;
  if (text.substr(end, 1) != "\"" || !IsAny(text.substr(0, end), {"R", "LR", "uR", "UR", "u8R"}))
    return end;
  const std::string closing =
      absl::StrCat(")", text.substr(end + 1, text.find('(', end) - end - 1), "\"");
  return std::min(text.find(closing, end), text.size()) + closing.size();
}

// Line markers and pragmas are left out.
std::vector<Token> Tokenize(absl::string_view text) {
  std::vector<Token> tokens;
  while (!(text = absl::StripLeadingAsciiWhitespace(text)).empty()) {
    const size_t length =
        std::min(text[0] == '#' ? text.find('\n') : TokenLength(text), text.size());
    if (text[0] != '#') tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

// The length of a leading `namespace a::b {` or `extern "C" {`, or 0.
size_t ScopeOpeningLength(Tokens tokens) {
  const bool scope = tokens[tokens[0] == "inline" && tokens.size() > 1 ? 1 : 0] == "namespace" ||
                     (tokens[0] == "extern" && At(tokens, 2) == "{");
  if (!scope) return 0;
  const auto end = std::ranges::find_if(tokens, [](Token t) { return IsAny(t, {"{", ";"}); });
  return end != tokens.end() && *end == "{" ? end - tokens.begin() + 1 : 0;
}

// The length through the first `;` or `}` that is outside all brackets.
size_t DeclarationLength(Tokens tokens) {
  int depth = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    depth += Nesting(tokens[i]);
    if (depth <= 0 && IsAny(tokens[i], {";", "}"})) return i + 1;
  }
  return tokens.size();
}

// A declaration up to its body.
struct Head {
  explicit Head(Tokens tokens) {
    int depth = 0;
    int angles = 0;
    for (size_t i = 0; i < tokens.size() && (depth > 0 || tokens[i] != "{"); ++i) {
      const Token token = tokens[i];
      const bool outside = depth == 0;
      depth += Nesting(token);
      if (!outside) continue;
      if (angles > 0) {
        angles += static_cast<int>(token == "<") - static_cast<int>(token == ">");
      } else if (token == "template" && At(tokens, i + 1) == "<") {
        is_template = At(tokens, ++i + 1) != ">";
        angles = 1;
      } else if (IsAny(token, {"__attribute__", "alignas", "decltype", "noexcept", "requires"}) &&
                 At(tokens, i + 1) == "(") {
        depth += Nesting(tokens[++i]);
      } else if (token != "[") {
        words.push_back(token);
      }
    }
  }

  bool is_template = false;
  // Without template parameters, attributes and all that is inside brackets.
  std::vector<Token> words;
};

// Such a variable is initialized, whether or not anything names it.
bool HasInlineStaticMember(Tokens tokens) {
  for (size_t i = 2; i + 2 < tokens.size(); ++i) {
    if (tokens[i] == "inline" && HasAny(tokens.subspan(i - 2, 5), {"static"})) return true;
  }
  return false;
}

// A class that hands itself to a template can register itself through a static member of that one.
bool IsOwnTemplateArgument(Tokens tokens, const Head& head) {
  const std::array<Token, 3> argument = {"<", head.words[1], ">"};
  return std::ranges::count(head.words, head.words[1]) > 1 ||
         !std::ranges::search(tokens, argument).empty();
}

// A launch instantiates its kernel, with all that the template arguments name.
bool HasLaunch(Tokens tokens) {
  constexpr std::array<Token, 2> kLaunch = {"<<", "<"};
  return !std::ranges::search(tokens, kLaunch).empty();
}

Names NamesOfClass(Tokens tokens, const Head& head, Token next) {
  const Token after_name = At(head.words, 2);
  const bool plain = IsAny(after_name, {"", ";", "final"}) ||
                     (after_name == ":" && At(head.words, 3) != ":") ||
                     (after_name == "<" && head.is_template);
  const bool alone = (tokens.back() == ";" || next == ";") && !HasAny(head.words, {"(", "="});
  if (!IsName(At(head.words, 1)) || !plain || !alone || HasInlineStaticMember(tokens)) return {};
  if (!head.is_template && IsOwnTemplateArgument(tokens, head)) return {};
  return {head.words[1]};
}

// Its own name is among these, beside any that its return type calls.
Names NamesOfFunction(Tokens tokens, const Head& head, Token next) {
  const Tokens words = head.words;
  const bool has_body = tokens.back() == "}" && (IsName(next) || IsAny(next, {"", "}", "["}));
  const bool is_inline = HasAny(words, {"inline", "__inline", "__inline__", "constexpr"});
  if (head.is_template ? !has_body && tokens.back() != ";" && next != ";" : !has_body || !is_inline)
    return {};
  // The language calls operators and these functions where no code names them.
  if (HasAny(words, {"=", "operator", "begin", "end", "get"})) return {};
  Names names;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i] != "(") continue;
    if (!IsName(words[i - 1])) return {};
    names.push_back(words[i - 1]);
  }
  return names;
}

// A declaration in a namespace, or the start of one that goes on after a `}`.
struct Declaration {
  // `next` is the token that follows.
  Declaration(Tokens all, Token next) : tokens(all) {
    const Head head(tokens);
    is_template = head.is_template;
    // These attributes make a function part of the output.
    if (!is_template && HasAny(tokens, {"global", "used", "__used__", "constructor", "destructor",
                                        "__constructor__", "__destructor__"})) {
      return;
    }
    if (!is_template && HasLaunch(tokens)) return;
    names = IsAny(At(head.words, 0), {"struct", "class", "union"})
                ? NamesOfClass(tokens, head, next)
                : NamesOfFunction(tokens, head, next);
  }

  // Whether the compiler may compute with the literal at `place` while it only checks this code.
  bool MayEvaluate(const char* place) const {
    const size_t at = std::ranges::upper_bound(tokens, place, {}, &Token::data) - tokens.begin();
    const bool in_assert = at >= 5 && tokens[at - 5] == "__assert_fail";
    if (is_template || at == 0 || tokens[at - 1][0] != '"' || in_assert) return false;
    size_t statement = at;
    while (statement > 0 && !IsAny(tokens[statement - 1], {";", "{", "}"})) --statement;
    return HasAny(tokens, {"constexpr", "consteval", "static_assert"}) ||
           HasAny(tokens.subspan(statement, at - statement), {"<"});
  }

  Tokens tokens;
  bool is_template = false;
  // It is unused unless used code has one of these names. Empty once it is known to be used.
  Names names;
};

std::vector<Declaration> Declarations(Tokens tokens) {
  std::vector<Declaration> declarations;
  while (!tokens.empty()) {
    size_t length = ScopeOpeningLength(tokens);
    if (length == 0) {
      length = DeclarationLength(tokens);
      declarations.emplace_back(tokens.first(length), At(tokens, length));
    }
    tokens = tokens.subspan(length);
  }
  return declarations;
}

void FollowNames(std::vector<Declaration>& declarations) {
  absl::flat_hash_map<Token, std::vector<Declaration*>> unused;
  std::vector<const Declaration*> to_read;
  for (Declaration& declaration : declarations) {
    if (declaration.names.empty()) to_read.push_back(&declaration);
    for (const Token name : declaration.names) unused[name].push_back(&declaration);
  }
  while (!to_read.empty()) {
    const Tokens tokens = to_read.back()->tokens;
    to_read.pop_back();
    for (const Token token : tokens) {
      const auto named = IsName(token) ? unused.find(token) : unused.end();
      if (named == unused.end()) continue;
      for (Declaration* declaration : named->second) {
        if (!std::exchange(declaration->names, {}).empty()) to_read.push_back(declaration);
      }
      unused.erase(named);
    }
  }
}

// The compiler checks even unused code, unless that is a template, and a kernel that this
// instantiates is part of the output. Returns whether there was such a kernel.
bool UseInstantiatedKernels(std::vector<Declaration>& declarations) {
  const auto is_unused_kernel = [](const Declaration& one) {
    return !one.names.empty() && HasAny(one.tokens, {"global"});
  };
  if (std::ranges::none_of(declarations, is_unused_kernel)) return false;
  std::vector<Declaration> checked = declarations;
  for (Declaration& declaration : checked) {
    if (!declaration.is_template) declaration.names.clear();
  }
  FollowNames(checked);
  bool found = false;
  for (size_t i = 0; i < declarations.size(); ++i) {
    if (!checked[i].names.empty() || !is_unused_kernel(declarations[i])) continue;
    declarations[i].names.clear();
    found = true;
  }
  return found;
}

}  // namespace

std::vector<bool> MayBeUsed(absl::string_view text, const std::vector<size_t>& offsets) {
  std::vector<bool> used(offsets.size(), true);
  if (offsets.empty()) return used;
  const std::vector<Token> tokens = Tokenize(text);
  std::vector<Declaration> declarations = Declarations(tokens);
  if (declarations.empty()) return used;
  FollowNames(declarations);
  if (UseInstantiatedKernels(declarations)) FollowNames(declarations);
  for (size_t i = 0; i < offsets.size(); ++i) {
    const char* place = text.data() + offsets[i];
    const auto after = std::ranges::upper_bound(
        declarations, place, {}, [](const Declaration& one) { return one.tokens[0].data(); });
    if (after == declarations.begin()) continue;
    const Declaration& around = *(after - 1);
    used[i] = around.names.empty() || around.MayEvaluate(place);
  }
  return used;
}

}  // namespace cubind::engines::nvcc
