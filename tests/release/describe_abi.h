// Macros that each print one fact about the public headers, for test_abi.py.
#pragma once

#include <cxxabi.h>

#include <cstddef>
#include <cstdio>
#include <typeinfo>

#include "cubind/client.h"
#include "cubind/cubind.h"
#include "cubind/loader.h"

// A value of any type, for expressions that are never evaluated.
template <typename T>
const T& A();

// typeid alone would drop `const` and `&`.
template <typename T>
struct Exactly {};

template <typename T>
std::string NameOf() {
  const std::string name =
      abi::__cxa_demangle(typeid(Exactly<T>).name(), nullptr, nullptr, nullptr);
  const size_t start = name.find('<') + 1;
  return name.substr(start, name.find_last_not_of(' ', name.size() - 2) + 1 - start);
}

template <typename T>
void PrintDefault(const char* name, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    std::printf("%s: defaults to %ld\n", name, static_cast<long>(value));
  } else if constexpr (std::is_convertible_v<T, std::chrono::microseconds>) {
    PrintDefault(name, value.count());
  }
}

// Whether a type is trivially copyable decides whether it is passed in registers.
#define TYPE(T)                                                                               \
  std::printf(#T ": size %zu, alignment %zu, trivially copyable %d\n", sizeof(T), alignof(T), \
              std::is_trivially_copyable_v<T>)
#define FIELD(T, field)                                            \
  std::printf(#T "::" #field ": at %zu, %s\n", offsetof(T, field), \
              NameOf<decltype(T::field)>().c_str())
#define DEFAULT(T, field) PrintDefault(#T "::" #field, T{}.field)
#define CONSTANT(name) std::printf(#name " = %d\n", static_cast<int>(name))
#define TYPE_OF(...) std::printf("%s: %s\n", #__VA_ARGS__, NameOf<decltype(__VA_ARGS__)>().c_str())
