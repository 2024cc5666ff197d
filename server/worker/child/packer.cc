#include "server/worker/child/packer.h"

#include <sys/mman.h>

#include "absl/cleanup/cleanup.h"
#include "common/base/c_strings.h"
#include "common/base/files.h"
#include "common/base/process.h"
#include "common/base/shared_library.h"
#include "common/base/unique_fd.h"
#include "server/worker/worker.h"

namespace cubind {
namespace {

struct NvFatbin {
  using Handle = void*;
  int (*create)(Handle*, const char* const*, size_t);
  int (*destroy)(Handle*);
  int (*add_cubin)(Handle, const void*, size_t, const char*, const char*);
  int (*add_ptx)(Handle, const char*, size_t, const char*, const char*, const char*);
  int (*size)(Handle, size_t*);
  int (*get)(Handle, void*);
  const char* (*error_string)(int);
};

absl::StatusOr<std::string> PackWithLibrary(const std::string& library, const v1::PackJob& job) {
  CUBIND_ASSIGN_OR_RETURN(const SharedLibrary symbols, SharedLibrary::Open(library));
  NvFatbin api{};
  if (!symbols.Find("nvFatbinCreate", api.create) ||
      !symbols.Find("nvFatbinDestroy", api.destroy) ||
      !symbols.Find("nvFatbinAddCubin", api.add_cubin) ||
      !symbols.Find("nvFatbinAddPTX", api.add_ptx) || !symbols.Find("nvFatbinSize", api.size) ||
      !symbols.Find("nvFatbinGet", api.get) ||
      !symbols.Find("nvFatbinGetErrorString", api.error_string)) {
    return Unavailable(library, " is not nvFatbin");
  }
  NvFatbin::Handle handle = nullptr;
  int code = api.create(&handle, AsCStrings(job.options()).data(), job.options_size());
  const absl::Cleanup destroy = [&] { api.destroy(&handle); };
  for (const v1::PackJob::Part& part : job.parts()) {
    if (code != 0) break;
    const std::string& content = part.content();
    code =
        part.format() == v1::FORMAT_PTX
            ? api.add_ptx(handle, content.c_str(), content.size() + 1, part.arch().c_str(), "", "")
            : api.add_cubin(handle, content.data(), content.size(), part.arch().c_str(), "");
  }
  size_t size = 0;
  if (code == 0) code = api.size(handle, &size);
  std::string fatbin(size, '\0');
  if (code == 0) code = api.get(handle, fatbin.data());
  if (code != 0) return CompilerCrashed("nvFatbin: ", api.error_string(code));
  return fatbin;
}

// The program wants files. Memory files leave nothing behind, and have the same names every time.
absl::StatusOr<std::string> PackWithProgram(const std::string& program, const v1::PackJob& job) {
  Command command{.arguments = {program}};
  command.arguments.insert(command.arguments.end(), job.options().begin(), job.options().end());
  std::vector<UniqueFd> files;
  const auto add_file = [&](absl::string_view content) {
    const int fd = files.emplace_back(memfd_create("fatbin", MFD_CLOEXEC)).get();
    const int number = STDERR_FILENO + static_cast<int>(files.size());
    command.descriptors.emplace_back(WriteAll(fd, content) ? fd : -1, number);
    return absl::StrCat("/proc/self/fd/", number);
  };
  command.arguments.push_back("--create=" + add_file(""));
  for (const v1::PackJob::Part& part : job.parts()) {
    command.arguments.push_back(
        absl::StrCat("--image3=kind=", part.format() == v1::FORMAT_PTX ? "ptx" : "elf",
                     ",sm=", part.arch(), ",file=", add_file(part.content())));
  }
  CUBIND_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  if (WaitForExit(pid) != 0) return CompilerCrashed(program, " failed");
  return ReadFile(absl::StrCat("/proc/self/fd/", files.front().get()));
}

}  // namespace

absl::StatusOr<v1::Entry> Pack(const std::string& packer, const v1::PackJob& job) {
  v1::Entry entry;
  CUBIND_ASSIGN_OR_RETURN(*entry.mutable_fatbin(), IsPackingProgram(packer)
                                                       ? PackWithProgram(packer, job)
                                                       : PackWithLibrary(packer, job));
  return entry;
}

}  // namespace cubind
