// How libcubind-files.so, inside the programs of a job, asks their worker about a path.
#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace cubind::files_protocol {

// A program of a job inherits this end of a SOCK_SEQPACKET pair. Each request on it carries a new
// socket for its reply, so that any process or thread can ask without sharing state.
inline constexpr int kSocket = 200;

// The working folder that programs see.
inline constexpr char kFolderVariable[] = "CUBIND_FOLDER";
// What getpid() returns in a front end.
inline constexpr char kSeedVariable[] = "CUBIND_SEED";
// Paths in this folder, within the real working folder, are real.
inline constexpr char kScratch[] = "__cubind_tmp";
// A folder that exists for every job, for inputs that have no place of their own.
inline constexpr char kInputFolder[] = "__cubind/inputs";

// With kWriteFailed, the cause stands in the place of the path.
enum class Operation : uint8_t { kStat, kOpen, kClockRead, kWriteFailed };

// The path follows, without a NUL.
struct Request {
  Operation operation;
  // Whether it comes from a program that reads source. Others, such as nvcc, sh and the gcc driver,
  // see the real file system, apart from the job's own inputs.
  bool reads_source;
  int32_t pid;
};

// After a kOpen that succeeds, a descriptor comes with it.
struct Reply {
  // The caller is to make the real call.
  bool real;
  int32_t error;
  struct stat status;
};

}  // namespace cubind::files_protocol
