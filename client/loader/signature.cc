#include "client/loader/signature.h"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "common/cuda/image/ptx_tokens.h"

namespace cubind {
namespace {

using enum ParameterKind;

struct NamedType {
  std::string_view name;
  KernelParameter type;
};

// As the demangler spells them. The sign of `char` depends on the host.
constexpr NamedType kCppTypes[] = {
    {"bool", {kBool, 1}},
    {"char", {kInteger, 1}},
    {"signed char", {kSigned, 1}},
    {"unsigned char", {kUnsigned, 1}},
    {"short", {kSigned, 2}},
    {"unsigned short", {kUnsigned, 2}},
    {"int", {kSigned, 4}},
    {"unsigned int", {kUnsigned, 4}},
    {"long", {kSigned, 8}},
    {"unsigned long", {kUnsigned, 8}},
    {"long long", {kSigned, 8}},
    {"unsigned long long", {kUnsigned, 8}},
    {"__int128", {kSigned, 16}},
    {"unsigned __int128", {kUnsigned, 16}},
    {"__half", {kFloat, 2}},
    {"cutlass::half_t", {kFloat, 2}},
    {"float", {kFloat, 4}},
    {"double", {kFloat, 8}},
    {"__nv_bfloat16", {kBFloat16, 2}},
    {"cutlass::bfloat16_t", {kBFloat16, 2}},
    {"float2", {kFloatPair, 8}},
    {"double2", {kFloatPair, 16}},
    {"complex<float>", {kFloatPair, 8}},
    {"complex<double>", {kFloatPair, 16}},
    {"CUtensorMap_st", {kStruct, 128}},
};

// PTX has no signed parameters in practice: compilers declare an `int` as `.u32`.
constexpr NamedType kPtxTypes[] = {
    {".u8", {kInteger, 1}},  {".u16", {kInteger, 2}}, {".u32", {kInteger, 4}},
    {".u64", {kInteger, 8}}, {".s8", {kInteger, 1}},  {".s16", {kInteger, 2}},
    {".s32", {kInteger, 4}}, {".s64", {kInteger, 8}}, {".b8", {kUnknown, 1}},
    {".b16", {kUnknown, 2}}, {".b32", {kUnknown, 4}}, {".b64", {kUnknown, 8}},
    {".f16", {kFloat, 2}},   {".f32", {kFloat, 4}},   {".f64", {kFloat, 8}},
};

// Removes the qualifiers at the end of `type`, and returns whether `const` was among them.
bool StripQualifiers(std::string_view& type) {
  bool is_const = false;
  for (const std::string_view qualifier : {" restrict", " volatile", " const"}) {
    if (!type.ends_with(qualifier)) continue;
    type.remove_suffix(qualifier.size());
    is_const = qualifier == " const";
  }
  return is_const;
}

KernelParameter ParameterOfCppType(std::string_view type) {
  StripQualifiers(type);
  if (type.ends_with('*')) {
    type.remove_suffix(1);
    return {StripQualifiers(type) ? kConstPointer : kPointer, sizeof(void*)};
  }
  // Each library has its complex type in a namespace of its own, often a versioned one.
  const size_t complex = type.find("::complex<");
  if (complex != std::string_view::npos && type.find('<') > complex)
    type.remove_prefix(complex + 2);
  const auto* found = std::ranges::find(kCppTypes, type, &NamedType::name);
  return found == std::end(kCppTypes) ? KernelParameter{} : found->type;
}

// Reads `( .param .f32 a, .param .align 8 .b8 b[16] )`.
std::optional<Signature> ReadPtxParameters(PtxTokens& tokens) {
  if (tokens.Next() != "(") return std::nullopt;
  Signature signature;
  for (std::string_view token = tokens.Next(); token != ")"; token = tokens.Next()) {
    if (token == ".param") {
      signature.emplace_back();
      continue;
    }
    if (token.empty() || signature.empty()) return std::nullopt;
    KernelParameter& parameter = signature.back();
    if (const auto* found = std::ranges::find(kPtxTypes, token, &NamedType::name);
        found != std::end(kPtxTypes)) {
      parameter = found->type;
    } else if (token == "[") {
      const std::string_view digits = tokens.Next();
      uint16_t length = 0;
      const char* end = digits.data() + digits.size();
      if (std::from_chars(digits.data(), end, length).ptr != end) return std::nullopt;
      parameter = {kStruct, parameter.size * length};
    }
  }
  return signature;
}

}  // namespace

std::optional<Signature> SignatureOfSymbol(const std::string& symbol) {
  // The demangler also takes bare types, and would read a kernel named `f` as `float`.
  if (!symbol.starts_with("_Z")) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> declaration(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return declaration ? SignatureOfDeclaration(declaration.get()) : std::nullopt;
}

// The list is read from its end, because the name before it can hold parentheses too.
std::optional<Signature> SignatureOfDeclaration(std::string_view declaration) {
  if (!declaration.ends_with(')')) return std::nullopt;
  Signature signature;
  size_t end = declaration.size() - 1;
  int parentheses = 0;
  int angles = 0;
  for (size_t at = end; at-- > 0;) {
    const char c = declaration[at];
    if (parentheses == 0 && (c == '(' || (c == ',' && angles == 0))) {
      // A comparison in a template argument leaves the angle brackets unbalanced.
      if (angles != 0) break;
      std::string_view type = declaration.substr(at + 1, end - at - 1);
      if (type.starts_with(' ')) type.remove_prefix(1);
      // An empty parameter pack leaves an empty type.
      if (!type.empty()) signature.push_back(ParameterOfCppType(type));
      if (c == '(') return Signature(signature.rbegin(), signature.rend());
      end = at;
    } else if (c == ')' || c == '(') {
      parentheses += c == ')' ? 1 : -1;
    } else if (parentheses == 0 && (c == '>' || c == '<')) {
      // These operators could balance a `<` that is a comparison too. Brackets are spelled `> >`.
      const std::string_view around = declaration.substr(at - std::min<size_t>(at, 1), 3);
      if (c == '>' &&
          (around.starts_with("->") || around.ends_with(">=") || around.ends_with(">>")))
        break;
      angles += c == '>' ? 1 : -1;
    }
  }
  return std::nullopt;
}

PtxSignatures SignaturesInPtx(std::string_view ptx) {
  PtxSignatures signatures;
  PtxTokens tokens(ptx);
  for (std::string_view token = tokens.Next(); !token.empty(); token = tokens.Next()) {
    if (token != ".entry") continue;
    const std::string symbol(tokens.Next());
    if (std::optional<Signature> signature = ReadPtxParameters(tokens)) {
      signatures[symbol] = *std::move(signature);
    }
  }
  return signatures;
}

void CompleteSignature(std::optional<Signature>& known, const std::optional<Signature>& more) {
  if (!known) known = more;
  const auto agree = [](const KernelParameter& a, const KernelParameter& b) {
    return a.size == b.size || a.size == 0 || b.size == 0;
  };
  if (!known || !more || !std::ranges::equal(*known, *more, agree)) return;
  for (size_t i = 0; i < known->size(); ++i) {
    KernelParameter& parameter = (*known)[i];
    if (parameter.kind == kUnknown) parameter.kind = (*more)[i].kind;
    if (parameter.size == 0) parameter.size = (*more)[i].size;
  }
}

}  // namespace cubind
