// The kernels of kernels/, each against the CPU.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/gpu/fixture.h"

namespace cubind {
namespace {

using Kernels = GpuTest;

// IEEE half precision, for zero and for positive normal numbers. Rounds to nearest, ties to even.
uint16_t ToHalf(double value) {
  if (value == 0) return 0;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return static_cast<uint16_t>(((exponent + 13) << 10) + std::lrint(fraction * 2048));
}

double FromHalf(uint16_t bits) {
  return bits == 0 ? 0 : std::ldexp(1024 + (bits & 1023), (bits >> 10) - 25);
}

// `values` is followed in memory by true, which a kernel that read its padding would find.
bool AnyOnGpu(const Module& module, std::vector<char> values, unsigned splits) {
  const auto count = static_cast<int64_t>(values.size());
  values.resize(values.size() + splits, 1);
  const Buffer input = Must(Buffer::From(values));
  const Buffer partial = Must(Buffer::From(std::vector<char>(splits, 1)));
  const Buffer result = Must(Buffer::From(std::vector<char>{2}));
  Must(Must(module.GetKernel("any_of_splits"))
           .Launch({{splits}, {128}}, input.data(), count, partial.data()));
  Must(Must(module.GetKernel("any_of_all"))
           .Launch({{1}, {128}}, partial.data(), int64_t{splits}, result.data()));
  const char answer = Must(result.ToVector<char>())[0];
  EXPECT_THAT(answer, testing::AnyOf(0, 1));
  return answer != 0;
}

TEST_F(Kernels, SaxpyAgreesWithTheCpu) {
  ExpectRightSaxpy(Must(Module::Load(Client().Compile(KernelRequest("saxpy.cu")))));
}

TEST_F(Kernels, HalfPrecisionTemplateIsFoundByNameExpression) {
  constexpr int64_t kCount = 5003;
  Request request = KernelRequest("half_axpy.cu");
  request.name_expressions = {"kernels::half_axpy<__half, 1>", "kernels::half_axpy<__half, 4>"};
  const Module module = Must(Module::Load(Client().Compile(request)));

  const uint16_t a = ToHalf(1.7);
  std::vector<uint16_t> x(kCount + 1, a);
  std::vector<uint16_t> y(kCount + 1, a);
  std::vector<uint16_t> expected = y;
  for (int i = 0; i < kCount; ++i) {
    x[i] = ToHalf(i * 0.013);
    y[i] = ToHalf(i % 97 * 0.31);
    expected[i] = ToHalf(FromHalf(a) * FromHalf(x[i]) + FromHalf(y[i]));
  }
  for (const auto& [name, per_block] :
       {std::pair(request.name_expressions[0], 128), {request.name_expressions[1], 512}}) {
    const Buffer device_x = Must(Buffer::From(x));
    const Buffer device_y = Must(Buffer::From(y));
    const auto blocks = static_cast<unsigned>((kCount + per_block - 1) / per_block);
    Must(Must(module.GetKernel(name))
             .Launch({{blocks}, {128}}, a, device_x.data(), device_y.data(), kCount));
    EXPECT_EQ(Must(device_y.ToVector<uint16_t>()), expected) << name;
  }
}

TEST_F(Kernels, SplitAnyIgnoresItsPaddingAndSeesTheLastElement) {
  const Module module = Must(Module::Load(Client().Compile(KernelRequest("split_any.cu"))));
  for (const unsigned splits : {1U, 7U, 64U, 300U}) {
    for (const size_t count : {0, 1, 5, 64, 65, 1000, 1000003}) {
      // The last position stands for no true element.
      for (const size_t position : {size_t{0}, count / 2, count - 1, count}) {
        std::vector<char> values(count, 0);
        if (position < count) values[position] = 1;
        EXPECT_EQ(AnyOnGpu(module, values, splits), std::ranges::count(values, 1) != 0)
            << count << " elements, " << splits << " splits, true at " << position;
      }
    }
  }
}

TEST_F(Kernels, FoldedGridTransposesATallMatrix) {
  // 65,539 rows of tiles, the last one partial, fold into 2 layers of 32,770: one is surplus.
  constexpr int64_t kRows = 16 * 65538 + 5;
  constexpr int64_t kColumns = 19;
  const Dim3 grid = Must(FoldGrid((kColumns + 15) / 16, (kRows + 15) / 16));
  ASSERT_GT(int64_t{grid.y} * grid.z, (kRows + 15) / 16);

  // The kernel only moves the bits, so distinct integers serve as floats.
  std::vector<uint32_t> matrix(kRows * kColumns);
  std::iota(matrix.begin(), matrix.end(), 1);
  const Buffer in = Must(Buffer::From(matrix));
  const Buffer out = Must(Buffer::Allocate(in.size()));
  Must(Must(LoadKernel(Client().Compile(KernelRequest("tiled_transpose.cu")), "tiled_transpose"))
           .Launch({grid, {16, 16}}, in.data(), out.data(), kRows, kColumns));

  std::vector<uint32_t> expected(matrix.size());
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t column = 0; column < kColumns; ++column) {
      expected[column * kRows + row] = matrix[row * kColumns + column];
    }
  }
  EXPECT_EQ(Must(out.ToVector<uint32_t>()), expected);
}

}  // namespace
}  // namespace cubind
