// The settings that AWS's own tools read from the environment, ~/.aws/config and
// ~/.aws/credentials.
#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "common/base/status.h"

namespace cubind {

// The first of these variables that is set, without space around it. Otherwise empty.
std::string FirstVariable(std::initializer_list<const char*> names);

// The profile that AWS_PROFILE names.
class AwsProfile {
 public:
  // A file that is absent is no error.
  static absl::StatusOr<AwsProfile> Read();

  // Empty if it is not set. One that is indented under another is named `outer.inner`.
  std::string Setting(const std::string& name) const;
  // `service` is `s3` or `sts`. Empty means Amazon's own.
  std::string EndpointOf(const std::string& service) const;
  std::string Region() const;

  const std::string& name() const { return name_; }
  // Which files were read, for a message.
  const std::string& files() const { return files_; }

 private:
  using Settings = std::map<std::string, std::string>;

  std::string name_;
  std::string files_;
  Settings settings_;
  // The section that the setting `services` names.
  Settings services_;
};

}  // namespace cubind
