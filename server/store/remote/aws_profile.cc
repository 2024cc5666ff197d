#include "server/store/remote/aws_profile.h"

#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/process.h"
#include "common/base/source_text.h"
#include "common/base/text.h"

namespace cubind {
namespace {

using Section = std::map<std::string, std::string>;

// Adds the settings of the sections whose title has these words.
void ReadSection(absl::string_view text, const std::string& title, Section& settings) {
  bool inside = false;
  // The latest setting without a value, and how far it is indented.
  std::string outer;
  size_t outer_indent = 0;
  for (const absl::string_view whole : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const absl::string_view line = absl::StripAsciiWhitespace(whole);
    if (line.front() == '[') {
      const std::vector<absl::string_view> words = absl::StrSplit(
          line.substr(1, line.find(']') - 1), absl::ByAnyChar(" \t\""), absl::SkipEmpty());
      inside = absl::StrJoin(words, " ") == title;
      outer.clear();
    }
    if (!inside || absl::StrContains("[#;", line.front())) continue;
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar("=:"), 1));
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    const absl::string_view value = absl::StripAsciiWhitespace(parts.second);
    const size_t indent = line.data() - whole.data();
    if (indent <= outer_indent) outer.clear();
    settings[outer + name] = std::string(value);
    if (value.empty() && outer.empty()) {
      outer = name + ".";
      outer_indent = indent;
    }
  }
}

std::string PathOfFile(const char* variable, const char* usual_name) {
  const std::string path = FirstVariable({variable});
  if (path.empty()) return absl::StrCat(GetEnv("HOME"), "/.aws/", usual_name);
  return absl::StartsWith(path, "~/") ? GetEnv("HOME") + path.substr(1) : path;
}

// A pod's user often may not enter the image's home folder.
absl::StatusOr<std::string> TextIfPresent(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0) return "";
  return ReadTextFile(path);
}

std::string ValueIn(const Section& section, const std::string& name) {
  const auto found = section.find(name);
  return found == section.end() ? "" : found->second;
}

}  // namespace

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    std::string value(absl::StripAsciiWhitespace(GetEnv(name)));
    if (!value.empty()) return value;
  }
  return "";
}

absl::StatusOr<AwsProfile> AwsProfile::Read() {
  AwsProfile profile;
  profile.name_ = FirstVariable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  if (profile.name_.empty()) profile.name_ = "default";
  const std::string config_path = PathOfFile("AWS_CONFIG_FILE", "config");
  const std::string keys_path = PathOfFile("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  profile.files_ = absl::StrCat(Quoted(keys_path), " or ", Quoted(config_path));
  CUBIND_ASSIGN_OR_RETURN(const std::string config, TextIfPresent(config_path));
  CUBIND_ASSIGN_OR_RETURN(const std::string keys, TextIfPresent(keys_path));
  ReadSection(config, "DEFAULT", profile.settings_);
  if (profile.name_ == "default") ReadSection(config, "default", profile.settings_);
  ReadSection(config, "profile " + profile.name_, profile.settings_);
  ReadSection(keys, "DEFAULT", profile.settings_);
  ReadSection(keys, profile.name_, profile.settings_);
  ReadSection(config, "services " + profile.Setting("services"), profile.services_);
  return profile;
}

std::string AwsProfile::Setting(const std::string& name) const { return ValueIn(settings_, name); }

std::string AwsProfile::EndpointOf(const std::string& service) const {
  std::string ignores = FirstVariable({"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"});
  if (ignores.empty()) ignores = Setting("ignore_configured_endpoint_urls");
  if (absl::EqualsIgnoreCase(ignores, "true")) return "";
  const std::string own_variable = "AWS_ENDPOINT_URL_" + absl::AsciiStrToUpper(service);
  // The last of these is what an older plugin of AWS's command line reads.
  for (const std::string& url : {FirstVariable({own_variable.c_str(), "AWS_ENDPOINT_URL"}),
                                 ValueIn(services_, service + ".endpoint_url"),
                                 Setting("endpoint_url"), Setting(service + ".endpoint_url")}) {
    if (!url.empty()) return url;
  }
  return "";
}

std::string AwsProfile::Region() const {
  const std::string region = FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  return region.empty() ? Setting("region") : region;
}

}  // namespace cubind
