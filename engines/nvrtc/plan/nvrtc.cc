#include "engines/nvrtc/plan/nvrtc.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/base/c_strings.h"
#include "common/base/shared_library.h"

namespace cubind {
namespace {

// From nvrtcResult.
constexpr int kNvrtcOutOfMemory = 1;
constexpr int kNvrtcInvalidOption = 5;
constexpr int kNvrtcCompilation = 6;
constexpr int kNvrtcNameExpressionNotValid = 10;

bool IsOutOfMemoryLog(absl::string_view log) {
  return absl::StrContains(log, "atastrophic error: out of memory\n") ||
         absl::StrContains(log, "fatal   : Memory allocation failure");
}

}  // namespace

absl::StatusOr<Nvrtc> Nvrtc::Load(const std::string& library, const std::string& builtins) {
  // NVRTC opens its builtins by bare name, which finds a copy that is already loaded.
  if (!builtins.empty()) CUBIND_RETURN_IF_ERROR(SharedLibrary::Open(builtins).status());
  CUBIND_ASSIGN_OR_RETURN(const SharedLibrary symbols, SharedLibrary::Open(library));
  const auto find_getter = [&](const std::string& name, Getter& getter) {
    return symbols.Find(name + "Size", getter.size) && symbols.Find(name, getter.get);
  };
  Nvrtc nvrtc;
  const bool complete =
      symbols.Find("nvrtcVersion", nvrtc.version_) &&
      symbols.Find("nvrtcGetNumSupportedArchs", nvrtc.arch_count_) &&
      symbols.Find("nvrtcGetSupportedArchs", nvrtc.archs_) &&
      symbols.Find("nvrtcGetErrorString", nvrtc.error_string_) &&
      symbols.Find("nvrtcCreateProgram", nvrtc.create_) &&
      symbols.Find("nvrtcDestroyProgram", nvrtc.destroy_) &&
      symbols.Find("nvrtcAddNameExpression", nvrtc.add_name_) &&
      symbols.Find("nvrtcCompileProgram", nvrtc.compile_) &&
      symbols.Find("nvrtcGetLoweredName", nvrtc.lowered_name_) &&
      find_getter("nvrtcGetProgramLog", nvrtc.log_) && find_getter("nvrtcGetCUBIN", nvrtc.cubin_) &&
      find_getter("nvrtcGetPTX", nvrtc.ptx_) && find_getter("nvrtcGetLTOIR", nvrtc.ltoir_);
  if (!complete) return Unavailable("it is not NVRTC from CUDA 12 or later");
  return nvrtc;
}

int Nvrtc::Version() const {
  int major = 0;
  int minor = 0;
  version_(&major, &minor);
  return 1000 * major + 10 * minor;
}

std::vector<int> Nvrtc::Archs() const {
  int count = 0;
  arch_count_(&count);
  std::vector<int> archs(count);
  archs_(archs.data());
  std::sort(archs.begin(), archs.end());
  return archs;
}

// NVRTC stops at the first option that it does not know, and names it.
bool Nvrtc::KnowsOption(const std::string& option) const {
  v1::CompileJob job;
  job.add_options(option);
  job.add_options("--unknown");
  return !absl::StrContains(Compile(job).entry().log(), option);
}

int Nvrtc::CreateAndCompile(const v1::CompileJob& job, Program& program) const {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const v1::Header& header : job.headers()) {
    names.push_back(header.name().c_str());
    contents.push_back(header.content().c_str());
  }
  int code = create_(&program, job.source().c_str(), job.program_name().c_str(), job.headers_size(),
                     contents.data(), names.data());
  for (const std::string& expression : job.name_expressions()) {
    if (code == 0) code = add_name_(program, expression.c_str());
  }
  return code != 0 ? code : compile_(program, job.options_size(), AsCStrings(job.options()).data());
}

v1::JobResult Nvrtc::Compile(const v1::CompileJob& job) const {
  Program program = nullptr;
  int code = CreateAndCompile(job, program);
  v1::JobResult result;
  v1::Entry& entry = *result.mutable_entry();
  entry.set_log(log_.ReadText(program));
  for (const std::string& expression : job.name_expressions()) {
    const char* lowered = nullptr;
    if (code == 0) code = lowered_name_(program, expression.c_str(), &lowered);
    if (code == 0) entry.add_lowered_names(lowered);
  }
  if (code == 0) {
    entry.set_cubin(cubin_.Read(program));
    entry.set_ptx(ptx_.ReadText(program));
    entry.set_ltoir(ltoir_.Read(program));
  } else {
    entry.set_failed(true);
    if (entry.log().empty()) entry.set_log(error_string_(code));
    if (code != kNvrtcCompilation && code != kNvrtcNameExpressionNotValid) {
      result.set_fault(code == kNvrtcInvalidOption ? v1::JobResult::FAULT_OPTION
                       : code == kNvrtcOutOfMemory ? v1::JobResult::FAULT_MEMORY
                                                   : v1::JobResult::FAULT_INTERNAL);
    } else if (IsOutOfMemoryLog(entry.log())) {
      // A failed allocation is reported as an error in the program, and must not be remembered.
      result.set_fault(v1::JobResult::FAULT_MEMORY);
    }
  }
  destroy_(&program);
  return result;
}

std::string Nvrtc::Getter::Read(Program program) const {
  size_t bytes = 0;
  if (size(program, &bytes) != 0 || bytes == 0) return "";
  std::string output(bytes, '\0');
  return get(program, output.data()) == 0 ? output : "";
}

std::string Nvrtc::Getter::ReadText(Program program) const {
  std::string text = Read(program);
  if (!text.empty() && text.back() == '\0') text.pop_back();
  return text;
}

}  // namespace cubind
