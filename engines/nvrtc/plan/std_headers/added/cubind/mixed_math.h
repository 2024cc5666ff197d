#pragma once
// Under nvcc, the global maths functions have the overloads of <cmath> for integers and mixed
// types.
#include <cmath>

// <cmath> has these only for float and for double.
namespace std {
template <class T, class U, class V, class = __number<T>, class = __number<U>, class = __number<V>>
__device__ inline double fma(T x, U y, V z) {
  return ::fma(static_cast<double>(x), static_cast<double>(y), static_cast<double>(z));
}
#define __CUBIND_OF_INTEGER(name)                                                   \
  template <class T, class... More, class = decltype(T() % 2), class = __number<T>> \
  __device__ inline auto name(T x, More... more)->decltype(::name(0.0, more...)) {  \
    return ::name(static_cast<double>(x), more...);                                 \
  }
__CUBIND_OF_INTEGER(frexp);
__CUBIND_OF_INTEGER(isfinite);
__CUBIND_OF_INTEGER(isinf);
__CUBIND_OF_INTEGER(isnan);
__CUBIND_OF_INTEGER(ldexp);
__CUBIND_OF_INTEGER(scalbln);
__CUBIND_OF_INTEGER(scalbn);
__CUBIND_OF_INTEGER(signbit);
#undef __CUBIND_OF_INTEGER
}  // namespace std

using std::acos;
using std::acosh;
using std::asin;
using std::asinh;
using std::atan;
using std::atan2;
using std::atanh;
using std::cbrt;
using std::ceil;
using std::copysign;
using std::cos;
using std::cosh;
using std::erf;
using std::erfc;
using std::exp;
using std::exp2;
using std::expm1;
using std::fabs;
using std::fdim;
using std::floor;
using std::fma;
using std::fmax;
using std::fmin;
using std::fmod;
using std::frexp;
using std::hypot;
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
using std::nextafter;
using std::pow;
using std::remainder;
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
