#include "tests/gpu/fixture.h"

#include <cmath>
#include <fstream>
#include <sstream>

namespace cubind {

std::string TextOf(const std::string& path) {
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf())) throw std::runtime_error("cannot read " + path);
  return text.str();
}

Request KernelRequest(const std::string& file) {
  const std::string path = "kernels/" + file;
  return {.source = TextOf(path), .name = path};
}

void GpuTest::SetUp() {
  if (const auto target = CurrentTarget(); !target) GTEST_SKIP() << target.error().message;
}

void ExpectRightSaxpy(const Module& module) {
  constexpr int kCount = 100003;
  constexpr float kScale = 1.7F;
  // The vectors are one longer than the kernel is told, and that element must not change.
  std::vector<float> x(kCount + 1);
  std::vector<float> y(kCount + 1);
  for (int i = 0; i <= kCount; ++i) {
    x[i] = std::sin(static_cast<float>(i));
    y[i] = std::cos(static_cast<float>(i));
  }
  const Buffer device_x = Must(Buffer::From(x));
  const Buffer device_y = Must(Buffer::From(y));
  Must(Must(module.GetKernel("saxpy"))
           .Launch({{(kCount + 255) / 256}, {256}}, kScale, device_x.data(), device_y.data(),
                   kCount));
  for (int i = 0; i < kCount; ++i) y[i] = std::fma(kScale, x[i], y[i]);
  EXPECT_EQ(Must(device_y.ToVector<float>()), y);
}

}  // namespace cubind
