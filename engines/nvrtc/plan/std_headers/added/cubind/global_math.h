#pragma once
// nvcc computes a maths call with mixed arguments in double. NVRTC has only the overloads for float
// and for double, and would compute fmax(1.f, 2) in float.
// This comes before the source, so it declares only reserved names, and leaves alone any function
// that an option has defined as a macro.
#if __cplusplus >= 201103L

// Valid only for the built-in numbers.
template <class _Tp>
using __cubind_number = char[__is_class(_Tp) || __is_union(_Tp) || __is_enum(_Tp) ? -1 : 1];
template <class _Tp, class = __cubind_number<_Tp>>
using __cubind_integer = decltype(_Tp() % 2);

#define __CUBIND_MIXED(name)                                                                  \
  template <class _Tp, class _Up, class = __cubind_number<_Tp>, class = __cubind_number<_Up>> \
  __device__ inline double name(_Tp __x, _Up __y) {                                           \
    return name(double(__x), double(__y));                                                    \
  }

#ifndef atan2
__CUBIND_MIXED(atan2)
#endif
#ifndef copysign
__CUBIND_MIXED(copysign)
#endif
#ifndef fdim
__CUBIND_MIXED(fdim)
#endif
#ifndef fmax
__CUBIND_MIXED(fmax)
#endif
#ifndef fmin
__CUBIND_MIXED(fmin)
#endif
#ifndef fmod
__CUBIND_MIXED(fmod)
#endif
#ifndef hypot
__CUBIND_MIXED(hypot)
#endif
#ifndef nextafter
__CUBIND_MIXED(nextafter)
#endif
#ifndef remainder
__CUBIND_MIXED(remainder)
#endif

#ifndef remquo
template <class _Tp, class _Up, class = __cubind_number<_Tp>, class = __cubind_number<_Up>>
__device__ inline double remquo(_Tp __x, _Up __y, int* __q) {
  return remquo(double(__x), double(__y), __q);
}
#endif

#ifndef fma
template <class _Tp, class _Up, class _Vp, class = __cubind_number<_Tp>,
          class = __cubind_number<_Up>, class = __cubind_number<_Vp>>
__device__ inline double fma(_Tp __x, _Up __y, _Vp __z) {
  return fma(double(__x), double(__y), double(__z));
}
#endif

// NVRTC also has pow(float, int) and pow(double, int), which multiply in the base's type, and which
// no overload can outrank. So the first pass makes a call of them ambiguous, with this type's name
// in the error. The next pass gives `pow` another name, which has only nvcc's overloads.
#ifndef pow
#ifdef __CUBIND_RENAME_POW
static __device__ inline float __cubind_pow(float __x, float __y) { return pow(__x, __y); }
static __device__ inline double __cubind_pow(double __x, double __y) { return pow(__x, __y); }
#define pow __cubind_pow
#else
struct __cubind_int_exponent;
__device__ double pow(float, int, __cubind_int_exponent* = 0);
__device__ double pow(double, int, __cubind_int_exponent* = 0);
#endif
__CUBIND_MIXED(pow)
#endif

#undef __CUBIND_MIXED
#endif
