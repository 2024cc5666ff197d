#include "engines/nvcc/steps/command_line.h"

#include <algorithm>
#include <utility>

namespace cubind::engines::nvcc {

CommandLine CommandLine::FromShell(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    char c = line[i];
    if (c == ' ' && quote == 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
      continue;
    }
    if (c == '\\' && quote != '\'' && i + 1 < line.size()) c = line[++i];
    words.back() += c;
  }
  return CommandLine(std::move(words));
}

std::string_view CommandLine::program() const {
  if (words_.empty()) return {};
  const std::string_view path = words_[0];
  return path.substr(path.rfind('/') + 1);
}

CommandLine::Kind CommandLine::kind() const {
  if (program() == "cudafe++" && input().ends_with(".ii")) return Kind::kHostFrontEnd;
  if (program() == "cicc" && input().ends_with(".ii")) return Kind::kDeviceCompiler;
  if (program() == "ptxas") return Kind::kPtxas;
  if (program() == "fatbinary") return Kind::kFatbinary;
  const std::string output = Value("-o");
  if (Has("-E") && (output.ends_with(".cpp1.ii") || output.ends_with(".cpp4.ii"))) {
    return Kind::kPreprocessor;
  }
  return Kind::kOther;
}

bool CommandLine::Has(std::string_view word) const {
  return std::ranges::find(words_, word) != words_.end();
}

std::string CommandLine::Value(std::string_view option) const {
  for (size_t i = words_.size(); i-- > 1;) {
    if (!words_[i].starts_with(option)) continue;
    const std::string_view rest = std::string_view(words_[i]).substr(option.size());
    if (rest.starts_with('=')) return std::string(rest.substr(1));
    if (rest.empty() && i + 1 < words_.size()) return words_[i + 1];
  }
  return {};
}

std::string CommandLine::input() const {
  if (words_.size() < 2) return {};
  return *(std::find(words_.begin() + 1, words_.end(), "-o") - 1);
}

std::vector<std::string> CommandLine::outputs() const {
  std::vector<std::string> files = {Value("-o"), Value("-olto"), Value("--gen_c_file_name"),
                                    Value("--gen_device_file_name")};
  // cudafe++ is given the stub's name too, but only writes an #include of it.
  if (kind() == Kind::kDeviceCompiler) files.push_back(Value("--stub_file_name"));
  std::erase(files, "");
  return files;
}

}  // namespace cubind::engines::nvcc
