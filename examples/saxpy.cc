// From source to a checked launch:  cubind-saxpy kernels/saxpy.cu
// Exits with 0 if the answer is right, 1 on any failure, and 77 if there is no GPU.
#include <cubind/client.h>
#include <cubind/loader.h>

#include <fstream>
#include <iostream>
#include <sstream>

namespace {

constexpr int kCount = 1000;

// y = 2x + y, on the GPU.
cubind::Expected<std::vector<float>> Saxpy(const std::string& source, const cubind::Buffer& x,
                                           const cubind::Buffer& y) {
  const auto saxpy = cubind::LoadKernel(cubind::Client().Compile({source}), "saxpy");
  if (!saxpy) return saxpy.error();
  const cubind::LaunchConfig config{{(kCount + 255) / 256}, {256}};
  if (auto error = saxpy->Launch(config, 2.0F, x.data(), y.data(), kCount)) return *error;
  return y.ToVector<float>();
}

int Fail(const std::string& message, int status = 1) {
  std::cerr << "cubind-saxpy: " << message << "\n";
  return status;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): each Expected is checked before it is read.
int main(int argc, char** argv) {
  std::ostringstream source;
  if (argc != 2 || !(source << std::ifstream(argv[1]).rdbuf())) {
    return Fail("give the path of kernels/saxpy.cu");
  }
  const auto target = cubind::CurrentTarget();
  if (!target) return Fail(target.error().message, 77);

  std::vector<float> values(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<float>(i);
  const auto x = cubind::Buffer::From(values);
  const auto y = cubind::Buffer::From(values);
  if (!x || !y) return Fail((x ? y : x).error().message);

  const auto result = Saxpy(source.str(), *x, *y);
  if (!result) return Fail(result.error().message);
  for (int i = 0; i < kCount; ++i) {
    if ((*result)[i] != 3 * values[i]) return Fail("element " + std::to_string(i) + " is wrong");
  }
  std::cout << "saxpy is right for " << kCount << " elements on " << target->gpu_name << "\n";
  return 0;
}
