#include "common/cuda/discovery.h"

#include <glob.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"

namespace cubind {
namespace {

using Paths = std::vector<std::string>;

// `folder` is taken literally; `pattern` may have wildcards and braces.
Paths Glob(absl::string_view folder, absl::string_view pattern) {
  if (folder.empty()) return {};
  const std::string literal = absl::StrReplaceAll(
      folder, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"{", "\\{"}});
  glob_t found{};
  Paths paths;
  if (glob(absl::StrCat(literal, "/", pattern).c_str(), GLOB_BRACE, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

std::string FirstMatch(absl::string_view folder, absl::string_view pattern) {
  const Paths paths = Glob(folder, pattern);
  return paths.empty() ? "" : RealPath(paths.front());
}

Paths IncludeFoldersBeside(const std::string& lib) {
  // CUDA 12's wheels have a folder each. Debian's library folder is one level deeper.
  Paths candidates;
  if (BaseNameOf(FolderOf(lib)) == "cuda_nvrtc") {
    candidates = Glob(lib, "../../{cuda_runtime,cuda_cccl,cuda_nvcc}/include");
  } else if (const Paths headers = Glob(lib, "{..,../targets/*,../..}/include/cuda_fp16.h");
             !headers.empty()) {
    candidates.emplace_back(FolderOf(headers.front()));
  }
  Paths folders;
  for (const std::string& candidate : candidates) {
    folders.push_back(RealPath(candidate));
    if (std::string cccl = FirstMatch(candidate, "cccl"); !cccl.empty()) folders.push_back(cccl);
  }
  return folders;
}

// The builtins and the linker of this NVRTC, among those of others in the same folder.
ToolkitFiles FilesBeside(const std::string& nvrtc) {
  const std::string lib(FolderOf(nvrtc));
  const absl::string_view name = BaseNameOf(nvrtc);
  const absl::string_view version = name.substr(std::min(name.size(), name.find(".so") + 4));
  const absl::string_view major = version.substr(0, version.find('.'));
  const absl::string_view minor = version.substr(0, version.find('.', major.size() + 1));
  const absl::string_view alt = absl::StrContains(name, ".alt.") ? ".alt" : "";
  ToolkitFiles files{
      .nvrtc = nvrtc,
      .builtins = FirstMatch(lib, absl::StrCat("libnvrtc-builtins", alt, ".so.", minor, "*")),
      .include_folders = IncludeFoldersBeside(lib),
      .nvjitlink =
          FirstMatch(lib, absl::StrCat("{.,../../nvjitlink/lib}/libnvJitLink.so.", major, "*")),
      .cudadevrt = FirstMatch(lib, "{.,../../cuda_runtime/lib}/libcudadevrt.a"),
      .packer =
          FirstMatch(lib, absl::StrCat("{.,../../nvfatbin/lib}/libnvfatbin.so.", major, "*"))};
  if (files.packer.empty()) files.packer = FirstMatch(lib, "{..,../../..}/bin/fatbinary");
  return files;
}

std::string RootOfProgram(absl::string_view name, bool follow_links) {
  const std::string program = FindOnPath(name);
  if (program.empty()) return "";
  return std::string(FolderOf(FolderOf(follow_links ? RealPath(program) : program)));
}

}  // namespace

std::vector<ToolkitFiles> FindToolkitsAt(const std::string& path) {
  const std::optional<FileStamp> stamp = FileStamp::Of(path);
  if (!stamp) return {};
  Paths libraries = {path};
  if (S_ISDIR(stamp->mode)) {
    libraries =
        Glob(path,
             "{.,lib64,lib,targets/*/lib,lib/*-linux-gnu,"
             "{.,nvidia,lib/python3*/{site,dist}-packages/nvidia}/{cu[0-9]*,cuda_nvrtc}/lib}"
             "/libnvrtc.so.[0-9][0-9]");
  }
  std::vector<ToolkitFiles> toolkits;
  for (const std::string& library : libraries) {
    const std::string real = RealPath(library);
    const auto same = [&](const ToolkitFiles& other) { return other.nvrtc == real; };
    if (!real.empty() && std::none_of(toolkits.begin(), toolkits.end(), same)) {
      toolkits.push_back(FilesBeside(real));
    }
  }
  return toolkits;
}

std::vector<std::vector<std::string>> UsualToolkitPlaces() {
  Paths usual = Glob("/usr/local", "cuda{,-[0-9]*}");
  usual.insert(usual.end(), {"/opt/cuda", "/usr"});
  // Installed from its own wheel, cubind is in site-packages/cubind/bin. In a build folder,
  // scripts/setup puts NVIDIA's wheels beside bin.
  const std::string here = InstallFolder();
  Paths wheels = {here + "/../..",
                  here + "/../cuda",
                  GetEnv("VIRTUAL_ENV"),
                  GetEnv("CONDA_PREFIX"),
                  RootOfProgram("python3", false),
                  GetEnv("HOME") + "/.local",
                  "/usr/local"};
  // The container image has a folder for each version.
  const Paths bundled = Glob(here, "../toolkits/*");
  wheels.insert(wheels.begin(), bundled.begin(), bundled.end());
  return {
      {GetEnv("CUDA_HOME")}, {GetEnv("CUDA_PATH")}, {RootOfProgram("nvcc", true)}, usual, wheels};
}

}  // namespace cubind
