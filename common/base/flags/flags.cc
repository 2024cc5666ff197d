#include "common/base/flags/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/flags/config_file.h"
#include "common/base/flags/values.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace cubind {
namespace {

using ParsedFlags = std::map<const Flag*, const CLI::Option*>;
using Settings = std::vector<Setting>;

bool TakesMany(const Flag& flag) {
  return std::holds_alternative<std::vector<std::string>*>(flag.target);
}

CLI::Option* AddFlag(CLI::App& app, const Flag& flag) {
  if (std::holds_alternative<bool*>(flag.target)) return app.add_flag(flag.names, flag.help);
  if (!flag.implied.empty()) {
    return app.add_flag(absl::StrCat(flag.names, "{", flag.implied, "}"), flag.help);
  }
  const std::string preset = ShowFlag(flag);
  CLI::Option* option = app.add_option(
      flag.names, CLI::callback_t(),
      preset.empty() ? flag.help : absl::StrCat(flag.help, " (default: ", preset, ")"));
  option->type_name(flag.value_name)->required(flag.required);
  if (!absl::StartsWith(flag.names, "-")) {
    return TakesMany(flag) ? option->expected(1, -1)->allow_extra_args() : option;
  }
  return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Describe(CLI::App& app, const CommandSpec& command, const std::string& version,
              ParsedFlags& parsed) {
  app.set_version_flag("--version", version, "Print the version and exit");
  if (!command.example.empty()) {
    app.footer("Example:\n  " + absl::StrReplaceAll(command.example, {{"\n", "\n  "}}));
  }
  for (const Flag& flag : command.flags) parsed[&flag] = AddFlag(app, flag);
  if (!command.subcommands.empty()) app.require_subcommand(0, 1);
  for (const CommandSpec& sub : command.subcommands) {
    Describe(*app.add_subcommand(sub.name, sub.summary)->footer(""), sub, version, parsed);
  }
}

absl::Status ApplyFlag(const Flag& flag, const CLI::Option& option, const std::string& prefix,
                       const Settings& config) {
  std::string source = option.get_name();
  std::vector<std::string> values = option.results();
  if (values.empty() && !prefix.empty() && !option.get_lnames().empty()) {
    source = prefix +
             absl::StrReplaceAll(absl::AsciiStrToUpper(option.get_lnames().front()), {{"-", "_"}});
    const std::string given = GetEnv(source.c_str());
    if (TakesMany(flag)) values = absl::StrSplit(given, ',', absl::SkipEmpty());
    if (!TakesMany(flag) && !given.empty()) values = {given};
  }
  const bool set_elsewhere = !values.empty();
  for (const Setting& setting : config) {
    if (set_elsewhere || !option.check_name(setting.flag)) continue;
    source = setting.place;
    values.insert(values.end(), setting.values.begin(), setting.values.end());
    if (values.size() > 1 && !TakesMany(flag)) return InvalidRequest(source, " takes one value");
  }
  for (const std::string& value : values) {
    const bool bare = value.empty() && std::holds_alternative<bool*>(flag.target);
    if (const absl::Status status = SetFlag(flag, bare ? "true" : value); !status.ok()) {
      return InvalidRequest(source, ": ", status.message());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Settings> ReadConfig(const CommandSpec& program, const CLI::App& app) {
  if (program.environment_prefix.empty()) return Settings();
  std::string path;
  CUBIND_RETURN_IF_ERROR(
      ApplyFlag({.target = &path}, *app.get_option("--config"), program.environment_prefix, {}));
  if (path.empty()) return Settings();
  CUBIND_ASSIGN_OR_RETURN(Settings settings, ReadSettings(path));
  for (const Setting& setting : settings) {
    if (std::ranges::count(program.flags, setting.flag, &Flag::names) == 0) {
      return InvalidRequest(setting.place, " is not a setting");
    }
  }
  return settings;
}

}  // namespace

absl::StatusOr<int> RunCommandLine(const CommandSpec& program, int argc, const char* const* argv) {
  const char* const* end = argv + argc;
  const char* const* dashes =
      std::find_if(argv, end, [](absl::string_view word) { return word == "--"; });
  CLI::App root(program.summary, program.name);
  ParsedFlags parsed;
  Describe(root, program, absl::StrCat(program.name, " ", CUBIND_VERSION), parsed);
  if (!program.environment_prefix.empty()) {
    std::string none;
    AddFlag(root, {"--config", "FILE", "Take flags from lines such as cache-size = 50GiB", &none});
  }
  absl::Status problem;
  try {
    root.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& answer) {
    return root.exit(answer);
  } catch (const CLI::ParseError& error) {
    problem = InvalidRequest(EscapeInvalidUtf8(error.what()));
  }

  const absl::StatusOr<Settings> config = ReadConfig(program, root);
  problem.Update(config.status());
  const Settings settings = config.value_or(Settings());
  const CommandSpec* command = &program;
  std::string name = program.name;
  for (const CLI::App* app = &root;;) {
    for (const Flag& flag : command->flags) {
      problem.Update(ApplyFlag(flag, *parsed[&flag], program.environment_prefix, settings));
    }
    if (app->get_subcommands().empty()) break;
    app = app->get_subcommands().front();
    command = &*std::find_if(command->subcommands.begin(), command->subcommands.end(),
                             [&](const CommandSpec& sub) { return sub.name == app->get_name(); });
    absl::StrAppend(&name, " ", command->name);
  }
  if (command->rest != nullptr && absl::StrContains(problem.message(), "not expected")) {
    problem =
        InvalidRequest(problem.message(), "; what is not a flag of '", name, "' goes after --");
  }
  if (!command->run) problem.Update(InvalidRequest("name a command"));
  if (end - dashes > 1) {
    if (command->rest != nullptr) command->rest->assign(dashes + 1, end);
    if (command->rest == nullptr) problem.Update(InvalidRequest("nothing may follow --"));
  }
  if (!problem.ok()) return InvalidRequest(problem.message(), "; see '", name, " --help'");
  return command->run();
}

}  // namespace cubind
