#pragma once
// Under nvcc, the global maths functions have the overloads of <cmath> for integers.
#include <cmath>

// <cmath> has these only for float and for double.
namespace std {
#define __CUBIND_OF_INTEGER(name)                                             \
  template <class _Ip, class _Up, class = __cubind_integer<_Ip>>              \
  __device__ inline auto name(_Ip __x, _Up __y)->decltype(::name(0.0, __y)) { \
    return ::name(double(__x), __y);                                          \
  }
__CUBIND_OF_INTEGER(frexp)
__CUBIND_OF_INTEGER(ldexp)
__CUBIND_OF_INTEGER(scalbln)
__CUBIND_OF_INTEGER(scalbn)
#undef __CUBIND_OF_INTEGER
}  // namespace std

using std::acos;
using std::acosh;
using std::asin;
using std::asinh;
using std::atan;
using std::atanh;
using std::cbrt;
using std::ceil;
using std::cos;
using std::cosh;
using std::erf;
using std::erfc;
using std::exp;
using std::exp2;
using std::expm1;
using std::fabs;
using std::floor;
using std::frexp;
using std::ilogb;
using std::isfinite;
using std::isinf;
using std::isnan;
using std::ldexp;
using std::lgamma;
using std::llrint;
using std::llround;
using std::log;
using std::log10;
using std::log1p;
using std::log2;
using std::logb;
using std::lrint;
using std::lround;
using std::nearbyint;
using std::rint;
using std::round;
using std::scalbln;
using std::scalbn;
using std::signbit;
using std::sin;
using std::sinh;
using std::sqrt;
using std::tan;
using std::tanh;
using std::tgamma;
using std::trunc;
