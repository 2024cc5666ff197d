#include "engines/nvrtc/plan/link_options.h"

#include <optional>

namespace cubind {
namespace {

// The value of the last option with one of these names, which is the one that counts.
std::optional<std::string> ValueOf(const std::vector<Option>& options, absl::string_view names) {
  std::optional<std::string> value;
  for (const Option& option : options) {
    if (option.IsNamed(names)) value = option.value;
  }
  return value;
}

void AddCodeOptions(const std::vector<Option>& options, std::vector<std::string>& link) {
  // --use_fast_math changes the defaults. An option of its own wins, before it or after it.
  const bool fast = ValueOf(options, "use_fast_math").has_value();
  const auto is_on = [&](absl::string_view name, bool by_default) {
    const std::optional<std::string> value = ValueOf(options, name);
    return value ? *value == "true" : by_default;
  };
  if (is_on("ftz", fast)) link.emplace_back("-ftz=1");
  if (!is_on("prec-div", !fast)) link.emplace_back("-prec-div=0");
  if (!is_on("prec-sqrt", !fast)) link.emplace_back("-prec-sqrt=0");
  if (!is_on("fmad", true)) link.emplace_back("-fma=0");
  if (is_on("device-stack-protector", false)) link.emplace_back("--device-stack-protector=true");
  const std::string density = ValueOf(options, "jtd jump-table-density").value_or("101");
  if (density != "101") link.push_back("-jump-table-density=" + density);
  const std::string level = ValueOf(options, "Ofc Ofast-compile").value_or("0");
  if (level != "0") link.push_back("-Ofc=" + level);
  for (const Option& option : options) {
    if (option.role == OptionRole::kPtxas) link.push_back("-Xptxas=" + option.value);
  }
}

}  // namespace

std::vector<std::string> LinkOptionsOf(const std::vector<Option>& options, bool lto) {
  std::vector<std::string> link;
  if (FindOption(options, OptionRole::kLineInfo) != nullptr) link.emplace_back("-lineinfo");
  if (FindOption(options, OptionRole::kDebug) != nullptr) link.emplace_back("-g");
  if (const Option* registers = FindOption(options, OptionRole::kMaxRegisters)) {
    link.push_back("-maxrregcount=" + registers->value);
  }
  if (lto) AddCodeOptions(options, link);
  return link;
}

}  // namespace cubind
