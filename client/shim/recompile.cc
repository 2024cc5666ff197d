#include "client/shim/recompile.h"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "client/shim/functions.h"
#include "client/shim/library.h"

namespace cubind::shim {
namespace {

bool IsOption(std::string_view word, std::initializer_list<std::string_view> names) {
  const size_t start = word.find_first_not_of(" -");
  if (start == 0 || start == std::string_view::npos) return false;
  word.remove_prefix(start);
  return std::ranges::count(names, word.substr(0, word.find_first_of("= "))) != 0;
}

std::vector<std::string> SassOptions(const std::vector<std::string>& original,
                                     const std::string& arch) {
  std::vector<std::string> options;
  for (size_t i = 0; i < original.size(); ++i) {
    const std::string& word = original[i];
    if (IsOption(word, {"arch", "gpu-architecture"})) {
      if (word.find('=') == std::string::npos) ++i;
    } else if (!IsOption(word, {"rdc", "relocatable-device-code", "dc", "device-c"})) {
      options.push_back(word);
    }
  }
  options.push_back("-arch=" + arch);
  return options;
}

template <typename Item, typename Member>
std::vector<const char*> Pointers(const std::vector<Item>& items, Member member) {
  std::vector<const char*> pointers;
  pointers.reserve(items.size());
  for (const Item& item : items) pointers.push_back(std::invoke(member, item).c_str());
  return pointers;
}

std::string ReadOutput(const Library& nvrtc, Program program, const std::string& getter) {
  size_t size = 0;
  nvrtc.Call((getter + "Size").c_str(), program, &size);
  std::string output(size, '\0');
  nvrtc.Call(getter.c_str(), program, output.data());
  return output;
}

}  // namespace

Expected<std::string> RecompileAsSass(const Job& job, const std::string& arch) {
  const Request& request = job.request;
  const Library nvrtc(job.library.c_str());
  Program program = nullptr;
  if (nvrtc.Call("nvrtcCreateProgram", &program, request.source.c_str(), request.name.c_str(),
                 static_cast<int>(request.headers.size()),
                 Strings{Pointers(request.headers, &Header::content).data()},
                 Strings{Pointers(request.headers, &Header::name).data()}) != 0) {
    return Error{ErrorKind::kUnavailable, "cannot use " + job.library + " again"};
  }
  for (const std::string& expression : request.name_expressions) {
    nvrtc.Call("nvrtcAddNameExpression", program, expression.c_str());
  }
  const std::vector<std::string> options = SassOptions(request.options, arch);
  const int code = nvrtc.Call("nvrtcCompileProgram", program, static_cast<int>(options.size()),
                              Strings{Pointers(options, std::identity()).data()});
  std::string output =
      ReadOutput(nvrtc, program, code == 0 ? "nvrtcGetCUBIN" : "nvrtcGetProgramLog");
  nvrtc.Call("nvrtcDestroyProgram", &program);
  if (code != 0) return Error{ErrorKind::kCompileError, output.substr(0, output.find('\0'))};
  if (output.empty()) return Error{ErrorKind::kInvalidRequest, "its options give no cubin"};
  return output;
}

}  // namespace cubind::shim
