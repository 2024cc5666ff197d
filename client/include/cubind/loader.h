// Loads images and launches kernels through the CUDA Driver API. The driver is opened on first
// use, so a program that links this needs neither CUDA's headers nor a GPU to start.
//
//   auto saxpy = cubind::LoadKernel(cubind::Client().Compile({source}), "saxpy");
//   if (!saxpy) return saxpy.error();
//   return saxpy->Launch({{blocks}, {256}}, 2.0f, x, y, n);
//
// Modules and buffers are created in the calling thread's CUDA context, so they work alongside the
// CUDA runtime and frameworks. A thread with no context gets the first GPU's primary context. Once
// created, they may be used from any thread, also concurrently. Copies of an object share one
// resource, which is freed with the last copy.
#ifndef CUBIND_LOADER_H_
#define CUBIND_LOADER_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cubind/error.h"
#include "cubind/export.h"
#include "cubind/request.h"

namespace cubind {

// The GPU of the calling thread's context, or else the first GPU, and its driver. It creates no
// context. kUnavailable if there is no driver or no GPU.
CUBIND_EXPORT Expected<Target> CurrentTarget();

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// Returns a grid of at least `x` by `y` blocks, even if `y` exceeds CUDA's limit of 65,535, by
// spreading the rows over z. The kernel must compute its row of blocks as
// `blockIdx.z * gridDim.y + blockIdx.y`, and return at once if that is `y` or more. There are fewer
// than gridDim.z such extra rows.
CUBIND_EXPORT Expected<Dim3> FoldGrid(uint64_t x, uint64_t y);

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  // Dynamic shared memory. Above 48 KiB, Launch raises the kernel's limit for you.
  unsigned shared_bytes = 0;
  // A CUstream or cudaStream_t.
  void* stream = nullptr;
};

// What LaunchEx can do beyond Launch.
struct LaunchOptions {
  // Blocks per cluster, from sm_90 on. Each number must divide the grid's. A cluster of more than 8
  // blocks is allowed, but not every GPU can run one.
  std::optional<Dim3> cluster;
  // Run all blocks at once, so that they can synchronise. See Kernel::MaxCooperativeBlocks.
  bool cooperative = false;
  // Programmatic dependent launch, from sm_90 on: the kernel may start before the previous one in
  // the stream ends, and must call cudaGridDependencySynchronize before it reads that one's output.
  bool dependent_launch = false;
};

// What sort of type a kernel's parameter, or a launch's argument, has. An enum counts as its
// underlying type.
enum class ParameterKind {
  kUnknown = 0,
  kBool = 1,
  kSigned = 2,
  kUnsigned = 3,
  kInteger = 4,  // Of either sign, or a bool, an enum or a pointer: PTX does not tell them apart.
  kFloat = 5,    // `__half`, `float` or `double`, by its size.
  kBFloat16 = 6,
  kFloatPair = 7,  // `float2`, `double2` or a complex number.
  kPointer = 8,
  kConstPointer = 9,
  kStruct = 10,  // Also the other vector types, and floats of 8 bits.
};

struct KernelParameter {
  ParameterKind kind = ParameterKind::kUnknown;
  // In bytes. 0 if it is not known, which happens only with drivers before CUDA 12.4.
  size_t size = 0;
};

// What the caller knows of an argument's type. An argument of kind kUnknown or kStruct is passed as
// its bytes.
struct ArgumentType {
  ParameterKind kind = ParameterKind::kUnknown;
  // For a pointer to numbers: their kind and size.
  ParameterKind pointee_kind = ParameterKind::kUnknown;
  size_t pointee_size = 0;
};

class LoadedImage;
class LoadedKernel;

// A kernel that can be launched. It keeps its module loaded.
class CUBIND_EXPORT Kernel {
 public:
  // Queues the kernel. A fault while it runs is reported by a later call, such as Synchronize.
  // Give one argument for each parameter; a CUtensorMap is passed by value. A number is converted
  // to its parameter's type, or refused if that cannot hold it. A pointer is refused if it points
  // to numbers of another type, or would lose its `const`. docs/launching.md has the rules.
  template <typename... Args>
  [[nodiscard]] std::optional<Error> Launch(const LaunchConfig& config, const Args&... args) const {
    return LaunchEx(config, {}, args...);
  }

  template <typename... Args>
  [[nodiscard]] std::optional<Error> LaunchEx(const LaunchConfig& config,
                                              const LaunchOptions& options,
                                              const Args&... args) const {
    static_assert((std::is_trivially_copyable_v<Args> && ...),
                  "a kernel's arguments are copied as bytes; for a Buffer, pass data()");
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer's own size is meant.
    const std::initializer_list<Argument> list = {Argument{std::addressof(args), sizeof(Args)}...};
    static constexpr ArgumentType kTypes[] = {TypeOf<Args>()..., {}};
    return LaunchTyped(config, options, list.begin(), list.size(), kTypes);
  }

  // The same, for arguments that are known only at run time. `kinds` and `types` are null or have
  // `count` items.
  struct Argument {
    const void* value;
    size_t size;
  };
  [[nodiscard]] std::optional<Error> LaunchWith(const LaunchConfig& config,
                                                const Argument* arguments, size_t count) const;
  [[nodiscard]] std::optional<Error> LaunchExWith(const LaunchConfig& config,
                                                  const LaunchOptions& options,
                                                  const Argument* arguments, size_t count,
                                                  const ParameterKind* kinds = nullptr) const;
  [[nodiscard]] std::optional<Error> LaunchTyped(const LaunchConfig& config,
                                                 const LaunchOptions& options,
                                                 const Argument* arguments, size_t count,
                                                 const ArgumentType* types) const;

  // The most blocks that a cooperative launch without clusters can have on the kernel's GPU.
  Expected<unsigned> MaxCooperativeBlocks(const Dim3& block, unsigned shared_bytes = 0) const;

  // Empty if not even their number is known: the driver is older than CUDA 12.4, the kernel is
  // `extern "C"`, and the module is a bare cubin. With a newer driver, such a kernel's list
  // is read until the driver refuses an index, which compute-sanitizer reports as a failed call.
  const std::optional<std::vector<KernelParameter>>& parameters() const;

  // The CUfunction.
  void* handle() const { return function_; }

 private:
  friend class LoadedKernel;
  friend class Module;
  Kernel() = default;

  template <typename T>
  static constexpr ParameterKind KindOf() {
    if constexpr (std::is_enum_v<T>) return KindOf<std::underlying_type_t<T>>();
    // CUDA's 16-bit floats are known by name, since this header includes none of CUDA's.
    constexpr std::string_view kName = __PRETTY_FUNCTION__;
    if (kName.find("T = __nv_bfloat16]") != kName.npos) return ParameterKind::kBFloat16;
    if (kName.find("T = __half]") != kName.npos) return ParameterKind::kFloat;
    if (std::is_floating_point_v<T>) return ParameterKind::kFloat;
    if (std::is_same_v<T, bool>) return ParameterKind::kBool;
    if (std::is_unsigned_v<T>) return ParameterKind::kUnsigned;
    if (std::is_null_pointer_v<T>) return ParameterKind::kPointer;
    return std::is_integral_v<T> ? ParameterKind::kSigned : ParameterKind::kUnknown;
  }

  template <typename T>
  static constexpr ArgumentType TypeOf() {
    if constexpr (std::is_pointer_v<T>) {
      using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
      ArgumentType type{std::is_const_v<std::remove_pointer_t<T>> ? ParameterKind::kConstPointer
                                                                  : ParameterKind::kPointer};
      // Like `void*`, `char*` often points to memory of any type.
      constexpr ParameterKind kKind = KindOf<Pointee>();
      if constexpr (std::is_class_v<Pointee> && kKind != ParameterKind::kUnknown) {
        type = {type.kind, kKind, 2};
      } else if constexpr (std::is_arithmetic_v<Pointee> && !std::is_same_v<Pointee, char>) {
        type = {type.kind, kKind, sizeof(Pointee)};
      }
      return type;
    }
    return {KindOf<std::remove_cv_t<T>>()};
  }

  std::shared_ptr<const LoadedImage> image_;
  void* function_ = nullptr;
  std::string name_;
};

class CUBIND_EXPORT Module {
 public:
  // Loads a cubin, a fatbin or PTX, and keeps no reference to it. Fails with kUnsupportedArch if
  // the image has no code for this GPU, and with kDriverTooOld if it is too new for the driver.
  static Expected<Module> Load(std::string_view image);
  static Expected<Module> Load(const void* image, size_t size);
  // `ptx` is what the image was made from, or just its `.entry` declarations. It is not loaded: it
  // tells the floats among the parameters of `extern "C"` kernels, which a cubin does not record.
  static Expected<Module> LoadWithPtx(std::string_view image, std::string_view ptx);
  // Loads the result's image and remembers its lowered names, or returns the result's error. The
  // library remembers the latest 64 MiB of requests, so that it can find their kernels' parameter
  // types. If the request's `extra_outputs` had PTX, that is used as by LoadWithPtx.
  static Expected<Module> Load(const Result& result);

  // Takes one of the request's name expressions, an `extern "C"` name or a mangled name. Where
  // only the compiler knows the parameter types, the first call asks it, through the cache.
  Expected<Kernel> GetKernel(const std::string& name) const;

  // The CUmodule.
  void* handle() const;

 private:
  friend class LoadedImage;
  Module() = default;

  std::shared_ptr<const LoadedImage> image_;
  std::map<std::string, std::string> lowered_names_;
};

// Module::Load, then GetKernel.
CUBIND_EXPORT Expected<Kernel> LoadKernel(const Result& result, const std::string& name);

// Waits for all work in the calling thread's context, and reports a kernel's fault.
[[nodiscard]] CUBIND_EXPORT std::optional<Error> Synchronize();

// Device memory, for programs that have no allocator of their own. Copies to and from it wait for
// the default stream.
class CUBIND_EXPORT Buffer {
 public:
  // The content is undefined.
  static Expected<Buffer> Allocate(size_t bytes);

  template <typename T>
  static Expected<Buffer> From(const std::vector<T>& values) {
    static_assert(std::is_trivially_copyable_v<T>);
    Expected<Buffer> buffer = Allocate(values.size() * sizeof(T));
    if (!buffer) return buffer;
    if (auto error = buffer->Write(values.data(), buffer->size())) return *error;
    return buffer;
  }

  template <typename T>
  Expected<std::vector<T>> ToVector() const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> values(size_ / sizeof(T));
    if (auto error = Read(values.data(), values.size() * sizeof(T))) return *error;
    return values;
  }

  // Both copies start at the buffer's first byte.
  [[nodiscard]] std::optional<Error> Write(const void* from, size_t bytes) const;
  [[nodiscard]] std::optional<Error> Read(void* to, size_t bytes) const;

  // The buffer's device pointer, to pass to a kernel. Null if the size is 0.
  void* data() const { return memory_.get(); }
  size_t size() const { return size_; }

 private:
  Buffer() = default;

  std::shared_ptr<void> memory_;
  void* context_ = nullptr;
  size_t size_ = 0;
};

}  // namespace cubind

#endif  // CUBIND_LOADER_H_
