// What a real driver makes of cubind's images, and of the ones that cubind exists to avoid.
#include <cstdlib>
#include <thread>

#include "tests/gpu/fixture.h"

namespace cubind {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Loading = GpuTest;

// The daemon's only toolkit is newer than the driver, and CUBIND_TEST_PLAIN_PTX names the PTX that
// the same NVRTC gives a program that calls it directly.
using NewerNvrtc = GpuTest;

TEST_F(NewerNvrtc, FailsAsPlainPtxAndWorksThroughCubind) {
  const char* const ptx = std::getenv("CUBIND_TEST_PLAIN_PTX");
  if (ptx == nullptr) GTEST_SKIP() << "CUBIND_TEST_PLAIN_PTX is not set";
  const std::string newer = Must(Client().GetCapabilities()).toolkits.at(0).version;

  const Expected<Module> refused = Module::Load(TextOf(ptx));
  ASSERT_FALSE(refused);
  std::cout << refused.error().message << "\n";
  EXPECT_EQ(refused.error().kind, ErrorKind::kDriverTooOld);
  EXPECT_THAT(refused.error().message, AllOf(HasSubstr("error is 222"), HasSubstr("--driver")));

  const Result result = Client().Compile(KernelRequest("saxpy.cu"));
  EXPECT_EQ(result.toolkit, newer);
  ExpectRightSaxpy(Must(Module::Load(result)));
}

TEST_F(Loading, FatbinForThreeArchsRuns) {
  const int major = Must(CurrentTarget()).gpu / 10;
  if (major != 8 && major != 9 && major != 12) GTEST_SKIP() << "the fatbin is not for this GPU";
  Request request = KernelRequest("saxpy.cu");
  request.target.arch = "8.0;9.0;12.0";
  const Result result = Client().Compile(request);
  EXPECT_EQ(result.format, Format::kFatbin);
  ExpectRightSaxpy(Must(Module::Load(result)));
}

TEST_F(Loading, PtxForAnOlderArchRuns) {
  Request request = KernelRequest("saxpy.cu");
  request.target = {.arch = "compute_75", .driver_version = Must(CurrentTarget()).driver_version};
  request.format = Format::kPtx;
  ExpectRightSaxpy(Must(Module::Load(Client().Compile(request))));
}

TEST_F(Loading, CubinForAnotherArchNamesBoth) {
  const Target target = Must(CurrentTarget());
  Request request = KernelRequest("saxpy.cu");
  request.target.arch = target.gpu / 10 == 8 ? "sm_90" : "sm_80";
  const Result result = Client().Compile(request);
  Must(result.error);
  const Expected<Module> module = Module::Load(result);
  ASSERT_FALSE(module);
  std::cout << module.error().message << "\n";
  EXPECT_EQ(module.error().kind, ErrorKind::kUnsupportedArch);
  EXPECT_FALSE(module.error().Retryable());
  EXPECT_THAT(module.error().message,
              AllOf(HasSubstr(request.target.arch), HasSubstr("sm_" + std::to_string(target.gpu)),
                    HasSubstr(target.gpu_name), HasSubstr("209")));
}

TEST_F(Loading, WrongArgumentsAreRefused) {
  if (Must(CurrentTarget()).driver_version < 12040) GTEST_SKIP() << "the driver cannot tell";
  const Kernel saxpy = Must(LoadKernel(Client().Compile(KernelRequest("saxpy.cu")), "saxpy"));
  void* const none = nullptr;
  const auto message = [](const std::optional<Error>& error) {
    return error.value_or(Error{}).message;
  };
  EXPECT_THAT(message(saxpy.Launch({}, 2, none, none, 0.5)), HasSubstr("does not fit"));
  double* const doubles = nullptr;
  EXPECT_THAT(message(saxpy.Launch({}, 2, none, doubles, 0)), HasSubstr("points to float64"));
  EXPECT_THAT(message(saxpy.Launch({}, 2.0F, none, none, 0, 0)), HasSubstr("only 4 parameters"));
  EXPECT_THAT(message(saxpy.Launch({}, 2.0F, none, none)), HasSubstr("with 3 arguments"));
}

TEST_F(Loading, NumbersAreConvertedToTheTypesThatTheCompilerTells) {
  const Kernel kernel = Must(LoadKernel(Client().Compile({R"(
      #include <cuda_bf16.h>
      #include <cuda_fp16.h>
      typedef decltype(1.f) real;
      extern "C" __global__ void k(real* out, real a, __half b, __nv_bfloat16 c, long long d) {
        out[0] = a; out[1] = b; out[2] = c; out[3] = d;
      })"}),
                                        "k"));
  const Buffer out = Must(Buffer::Allocate(4 * sizeof(float)));
  Must(kernel.Launch({}, out.data(), 2, 3, 1.5, -4));
  EXPECT_EQ(Must(out.ToVector<float>()), (std::vector<float>{2, 3, 1.5, -4}));
}

TEST_F(Loading, AnotherThreadLaunchesWithMoreThan48KibOfSharedMemory) {
  constexpr unsigned kBytes = 60 << 10;
  const Kernel kernel = Must(LoadKernel(Client().Compile({R"(
      extern "C" __global__ void last(int* out, unsigned count) {
        extern __shared__ volatile int values[];
        values[count - 1] = 42;
        *out = values[count - 1];
      })"}),
                                        "last"));
  const Buffer out = Must(Buffer::From(std::vector{0}));
  std::optional<Error> error;
  std::thread([&] {
    error = kernel.Launch({.shared_bytes = kBytes}, out.data(), kBytes / 4);
  }).join();
  Must(error);
  EXPECT_EQ(Must(out.ToVector<int>())[0], 42);
}

TEST_F(Loading, ClustersHaveTheShapeThatWasAskedFor) {
  if (Must(CurrentTarget()).gpu < 90) GTEST_SKIP() << "needs sm_90 or later";
  const Kernel kernel = Must(LoadKernel(Client().Compile({R"(
      extern "C" __global__ void shape(unsigned* out) {
        asm("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(out[0]));
        asm("mov.u32 %0, %%cluster_nctaid.y;" : "=r"(out[1]));
      })"}),
                                        "shape"));
  const Buffer out = Must(Buffer::From(std::vector{0, 0}));
  Must(kernel.LaunchEx({{8, 4}}, {.cluster = Dim3{4, 2}}, out.data()));
  EXPECT_EQ(Must(out.ToVector<int>()), (std::vector{4, 2}));
}

TEST_F(Loading, LinkedSourcesRun) {
  for (const char* mode : {"-rdc=true", "-dlto"}) {
    const Result result = Client().Compile({
        .source = R"(
            __device__ float multiply_add(float a, float x, float y);
            extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
              const int i = blockIdx.x * blockDim.x + threadIdx.x;
              if (i < n) y[i] = multiply_add(a, x[i], y[i]);
            })",
        .options = {mode},
        .link = {{.name = "other.cu", .content = R"(
            __device__ float multiply_add(float a, float x, float y) { return fmaf(a, x, y); })"}},
    });
    ExpectRightSaxpy(Must(Module::Load(result)));
  }
}

}  // namespace
}  // namespace cubind
