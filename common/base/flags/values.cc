#include "common/base/flags/values.h"

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/base/text.h"

namespace cubind {
namespace {

template <typename... Cases>
struct Overloads : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloads(Cases...) -> Overloads<Cases...>;

using Units = std::initializer_list<std::pair<absl::string_view, double>>;

// A number times its unit, if that is at most `most`.
std::optional<uint64_t> ParseQuantity(absl::string_view text, Units units, double most) {
  text = absl::StripAsciiWhitespace(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const absl::string_view unit = absl::StripAsciiWhitespace(text.substr(digits));
  double number = 0;
  if (!absl::SimpleAtod(text.substr(0, digits), &number)) return std::nullopt;
  for (const auto& [name, factor] : units) {
    if (absl::EqualsIgnoreCase(name, unit) && number * factor <= most) {
      return static_cast<uint64_t>(number * factor);
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::string> Chosen(const Flag& flag, absl::string_view text) {
  if (flag.choices.empty()) return std::string(text);
  for (const std::string& choice : flag.choices) {
    if (absl::EqualsIgnoreCase(choice, text)) return choice;
  }
  return InvalidRequest(Quoted(text), " is not one of ", absl::StrJoin(flag.choices, ", "));
}

template <typename T>
absl::Status StoreParsed(absl::StatusOr<T> parsed, T* target) {
  if (!parsed.ok()) return parsed.status();
  *target = *std::move(parsed);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint64_t> ParseBytes(absl::string_view text) {
  const Units units = {{"", 1},         {"B", 1},        {"K", 0x1p10},   {"KiB", 0x1p10},
                       {"KB", 1e3},     {"M", 0x1p20},   {"MiB", 0x1p20}, {"MB", 1e6},
                       {"G", 0x1p30},   {"GiB", 0x1p30}, {"GB", 1e9},     {"T", 0x1p40},
                       {"TiB", 0x1p40}, {"TB", 1e12},    {"Ki", 0x1p10},  {"Mi", 0x1p20},
                       {"Gi", 0x1p30},  {"Ti", 0x1p40}};
  if (const auto bytes = ParseQuantity(text, units, 0x1p60)) return *bytes;
  return InvalidRequest(Quoted(text), " is not a size; write one like 512MiB or 10GiB");
}

absl::StatusOr<std::chrono::milliseconds> ParseDuration(absl::string_view text) {
  constexpr double kMostMilliseconds = 1e12;
  const Units units = {{"", 1e3},    {"ms", 1},   {"s", 1e3},  {"m", 6e4},
                       {"min", 6e4}, {"h", 36e5}, {"d", 864e5}};
  if (const auto time = ParseQuantity(text, units, kMostMilliseconds)) {
    return std::chrono::milliseconds(*time);
  }
  return InvalidRequest(Quoted(text), " is not a duration; write one like 500ms, 30s or 5m");
}

absl::Status SetFlag(const Flag& flag, absl::string_view text) {
  return std::visit(
      Overloads{[&](bool* target) {
                  if (absl::SimpleAtob(text, target)) return absl::OkStatus();
                  return InvalidRequest(Quoted(text), " is neither true nor false");
                },
                [&](std::string* target) { return StoreParsed(Chosen(flag, text), target); },
                [&](std::vector<std::string>* target) {
                  return StoreParsed(Chosen(flag, text), &target->emplace_back());
                },
                [&](uint64_t* target) {
                  if (absl::SimpleAtoi(text, target)) return absl::OkStatus();
                  return InvalidRequest(Quoted(text), " is not a whole number of 0 or more");
                },
                [&](Bytes target) { return StoreParsed(ParseBytes(text), target.value); },
                [&](std::chrono::milliseconds* target) {
                  return StoreParsed(ParseDuration(text), target);
                }},
      flag.target);
}

std::string ShowFlag(const Flag& flag) {
  using Text = std::string;
  return std::visit(
      Overloads{[](const bool*) { return Text(); }, [](const std::string* value) { return *value; },
                [](const std::vector<std::string>* value) { return absl::StrJoin(*value, ","); },
                [](const uint64_t* value) { return *value == 0 ? Text() : absl::StrCat(*value); },
                [](Bytes size) { return *size.value == 0 ? Text() : HumanBytes(*size.value); },
                [](const std::chrono::milliseconds* value) {
                  const double seconds = std::chrono::duration<double>(*value).count();
                  return seconds == 0 ? Text() : absl::StrCat(seconds, "s");
                }},
      flag.target);
}

}  // namespace cubind
