// NVRTC's programs, as the shim sees them.
//
// The caller holds the real library's own nvrtcProgram, which has been given the source and the
// name expressions. So NVRTC checks the arguments, answers whatever the shim does not wrap, and can
// compile at any time. Only when the daemon has done the compile does the shim answer in its place.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "client/shim/functions.h"
#include "client/shim/ptx_rescue.h"
#include "client/shim/relay.h"
#include "client/shim/tally.h"

namespace cubind::shim {

enum class Output { kLog, kPtx, kCubin, kLtoIr };

// Each method is a handler for the function of NVRTC with a like name. As with NVRTC, different
// programs may be used from different threads.
class Programs {
 public:
  explicit Programs(PtxRescue& rescue) : rescue_(rescue) {}

  // Adds to the time that the next request is said to have taken.
  void Charge(int64_t micros) { charged_micros_ += micros; }

  int Create(int (*real)(Program*, const char*, const char*, int, Strings, Strings),
             Program* program, const char* source, const char* name, int count, Strings contents,
             Strings names);
  int Destroy(int (*real)(Program*), Program* program);
  int AddNameExpression(int (*real)(Program, const char*), Program program, const char* text);
  int SetFlowCallback(int (*real)(Program, FlowCallback, void*), Program program,
                      FlowCallback callback, void* payload);
  int Compile(int (*real)(Program, int, Strings), Program program, int count, Strings options);
  int GetLoweredName(int (*real)(Program, const char*, const char**), Program program,
                     const char* text, const char** name);
  int GetSize(Output output, int (*real)(Program, size_t*), Program program, size_t* size);
  int Get(Output output, int (*real)(Program, char*), Program program, char* buffer);

 private:
  // What NVRTC would hold after the compile.
  struct Answer {
    // The log and the PTX are without their closing NUL.
    std::map<Output, std::string> outputs;
    // Unset until a compile has succeeded.
    std::optional<std::map<std::string, std::string>> lowered_names;
  };

  struct State {
    Job job;
    Relay::IsCancelled is_cancelled;
    // At most one of these is set.
    std::optional<Answer> answer;
    bool compiled_in_process = false;
  };

  // Null for a program that was not made through the shim.
  State* Find(Program program);
  // Null unless the shim answers for this program.
  Answer* FindAnswer(Program program);
  // Returns the nvrtcResult, and leaves in `state` who answers from now on.
  int Serve(State& state, const std::function<int()>& compile_in_process, TallyEvent& event);
  // Returns `code`.
  static int TakeAnswer(State& state, int code, Result result);

  PtxRescue& rescue_;
  Relay relay_;
  std::atomic<int64_t> charged_micros_ = 0;
  std::atomic<bool> reported_required_ = false;
  std::unordered_map<Program, State> states_;  // The map is under LockTables().
};

}  // namespace cubind::shim
