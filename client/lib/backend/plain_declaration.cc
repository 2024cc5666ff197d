#include "client/lib/backend/plain_declaration.h"

#include <algorithm>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/cuda/image/ptx_tokens.h"
#include "common/cuda/option_words.h"

namespace cubind {
namespace {

// The words of a type, without its qualifiers, and the demangler's name for it.
constexpr std::pair<std::string_view, std::string_view> kPlainTypes[] = {
    {"void", "void"},
    {"bool", "bool"},
    {"char", "char"},
    {"signed char", "signed char"},
    {"unsigned char", "unsigned char"},
    {"short", "short"},
    {"unsigned short", "unsigned short"},
    {"int", "int"},
    {"unsigned", "unsigned int"},
    {"unsigned int", "unsigned int"},
    {"long", "long"},
    {"unsigned long", "unsigned long"},
    {"long long", "long long"},
    {"unsigned long long", "unsigned long long"},
    {"float", "float"},
    {"double", "double"},
    {"float2", "float2"},
    {"float4", "float4"},
    {"size_t", "unsigned long"},
    {"int8_t", "signed char"},
    {"uint8_t", "unsigned char"},
    {"int32_t", "int"},
    {"uint32_t", "unsigned int"},
    {"int64_t", "long"},
    {"uint64_t", "unsigned long"},
    {"half", "__half"},
    {"__half", "__half"},
    {"__nv_bfloat16", "__nv_bfloat16"},
};

bool IsAmong(absl::string_view words, std::string_view word) {
  return Lists(words, {word.data(), word.size()});
}

bool IsTypeKeyword(std::string_view word) {
  return IsAmong("void bool char short int long signed unsigned float double __int128", word);
}

struct ScannedSource {
  explicit ScannedSource(std::string_view source) {
    PtxTokens reader(source);
    for (std::string_view word = reader.Next(); !word.empty(); word = reader.Next()) {
      const std::string_view before = words.empty() ? "" : words.back();
      if (before == "define") macros.insert(word);
      hides_text |= (before == "include" && word != "<") || (before == "#" && word == "#") ||
                    (before == "<" && word == "/");
      names_types |= IsAmong("typedef using struct class union enum", word);
      words.push_back(word);
    }
  }

  std::vector<std::string_view> words;
  std::set<std::string_view> macros;
  // Whether it includes a file that is not the toolkit's, or pastes names together.
  bool hides_text = false;
  // Whether a name such as `half` could be the source's own.
  bool names_types = false;
};

// `words` are those between two commas. Empty unless they are a plain type and a name.
std::string PlainTypeOf(std::span<const std::string_view> words, const ScannedSource& source) {
  if (words.size() < 2) return "";
  const std::string_view name = words.back();
  if (IsTypeKeyword(name) || !(absl::ascii_isalpha(name[0]) || name[0] == '_')) return "";
  std::string base;
  std::string pointer;
  bool is_const = false;
  for (const std::string_view word : words.first(words.size() - 1)) {
    if (IsAmong("const volatile __restrict__ __restrict", word)) {
      is_const |= word == "const" && pointer.empty();
    } else if (!pointer.empty() || (source.names_types && word != "*" && !IsTypeKeyword(word))) {
      return "";
    } else if (word == "*") {
      pointer = is_const ? " const*" : "*";
    } else {
      base.append(base.empty() ? "" : " ").append(word);
    }
  }
  for (const auto& [spelling, demangled] : kPlainTypes) {
    if (spelling == base) return std::string(demangled) + pointer;
  }
  return "";
}

// The image has the kernel, so the source spells its name. If it does that only once, that place is
// the kernel's declaration, whatever conditionals surround it.
std::string DeclarationIn(std::string_view text, const std::string& symbol,
                          const std::vector<std::string>& options) {
  const ScannedSource source(text);
  const std::vector<std::string_view>& words = source.words;
  if (source.hides_text || std::ranges::count(words, symbol) != 1) return "";
  const auto name = std::ranges::find(words, symbol);
  const auto close = std::find(name, words.end(), ")");
  if (name == words.begin() || close == words.end() || name[1] != "(" ||
      !IsAmong("void )", name[-1])) {
    return "";
  }
  const auto may_be_macro = [&](std::string_view word) {
    return source.macros.contains(word) ||
           std::ranges::any_of(options, [&](const std::string& option) {
             const size_t at = option.find(word);
             const size_t end = at + word.size();
             return at != std::string::npos && absl::ascii_isalpha(word[0]) &&
                    (end == option.size() || option[end] == '=' || option[end] == '(');
           });
  };
  if (std::any_of(name, close, may_be_macro)) return "";
  std::vector<std::string> types;
  for (auto start = name + 2; start < close;) {
    const auto comma = std::find(start, close, ",");
    if (types.emplace_back(PlainTypeOf({start, comma}, source)).empty()) return "";
    start = comma + 1;
  }
  return "(" + absl::StrJoin(types, ", ") + ")";
}

}  // namespace

std::string ReadPlainDeclaration(const Request& request, const std::string& symbol) {
  const auto adds_headers = [](const std::string& option) {
    return absl::StartsWith(option, "-I") || absl::StrContains(option, "include") ||
           absl::StrContains(option, "isystem");
  };
  if (!request.headers.empty() || std::ranges::any_of(request.options, adds_headers)) return "";
  std::string declaration = DeclarationIn(request.source, symbol, request.options);
  if (request.link.empty()) return declaration;
  // With several sources, a mention in one of them could be dead code.
  size_t mentions = request.source.find(symbol) != std::string::npos ? 1 : 0;
  for (const LinkInput& input : request.link) {
    if (input.content.find(symbol) == std::string::npos) continue;
    ++mentions;
    if (input.kind == LinkInput::Kind::kSource)
      declaration = DeclarationIn(input.content, symbol, request.options);
  }
  return mentions == 1 ? declaration : "";
}

}  // namespace cubind
