// The flags that describe one compile, and the Request that they make.
#pragma once

#include <string>
#include <vector>

#include "client/session/session.h"
#include "common/base/flags/flags.h"

namespace cubind {

// The target for `--arch` and `--driver`, with this machine's GPU if they or `options` need it.
absl::StatusOr<v1::Target> TargetFromFlags(const std::vector<std::string>& archs,
                                           const std::string& driver,
                                           const std::vector<std::string>& options);

// What Request.toolkit should hold for `--toolkit`. A path is first added to the daemon.
absl::StatusOr<std::string> ToolkitFromFlag(const std::string& toolkit, Session& session,
                                            const std::string& engine = "");

struct CompileFlags {
  // The flags' targets are in this object. `options` is for CommandSpec::rest.
  std::vector<Flag> Table();

  // Reads the source and what is linked with it.
  absl::StatusOr<v1::Request> ToRequest(Session& session) const;

  // The files that the command line names.
  std::vector<std::string> Inputs() const;

  std::string file;
  std::string engine;
  std::vector<std::string> archs;
  std::vector<std::string> include_folders;
  std::vector<std::string> defines;
  std::vector<std::string> name_expressions;
  std::string format;
  std::string driver;
  std::string toolkit;
  std::vector<std::string> link;
  bool drop_unsupported = false;
  std::vector<std::string> options;
};

}  // namespace cubind
