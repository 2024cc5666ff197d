#include <string>

#include "engines/nvcc/worker/unused_code.h"
#include "gtest/gtest.h"

namespace cubind::engines::nvcc {
namespace {

bool PathMayBeUsed(const std::string& text) { return MayBeUsed(text, {text.find("PATH")}).at(0); }

TEST(UnusedCode, IsWhatNoUsedCodeNames) {
  for (const char* text : {
           R"(inline int f() { return sizeof("PATH"); })",
           R"(namespace a::b { extern "C" { static __inline__ void f() { g("PATH"); } } } int h;)",
           R"(inline void f() { g("PATH"); } template <class T = A<int>> void h() { f(); })",
           R"(template <int N> void f(); template <int N> void f() { g<h("PATH")>(); })",
           R"(template <class T> __attribute__((global)) void k() { g("PATH"); }
              template <class T> void h() { k<T><<<1, 1>>>(); })",
           R"(struct A; struct [[x]] A final : B<int> { void f() { g("PATH"); } };)",
           R"(constexpr void f(int x) { x < 1 ? g() : __assert_fail("x < 1", "PATH", 1, 0); })",
           "inline void f() { g(\"PATH\"); }\n# 1 \"f\"\nauto s = R\"x(\" f )\" )x\", t = \"\\\" "
           "f\";",
       }) {
    EXPECT_FALSE(PathMayBeUsed(text)) << text;
  }
}

TEST(UnusedCode, IsNotWhatUsedCodeNamesThroughOthers) {
  const std::string header = R"(inline int f() { return sizeof("PATH"); }
    template <class T> struct A { int g() { return f(); } };
    inline int h() { return A<int>().g(); })";
  EXPECT_FALSE(PathMayBeUsed(header));
  EXPECT_TRUE(PathMayBeUsed(header + "int n = 1'000 + '\"' + h();"));
  EXPECT_TRUE(PathMayBeUsed(header + "template struct A<char>;"));
}

TEST(UnusedCode, IsNotWhatGivesCodeWithoutBeingNamed) {
  for (const char* text : {
           R"(static int f() { return g("PATH"); })",
           R"(template <> int f(int) { return g("PATH"); })",
           R"(inline int x = f(1) + A{"PATH"};)",
           R"(inline A<f(1)> x{"PATH"};)",
           R"(inline A x("PATH");)",
           R"(struct A { int x = f("PATH"); } a;)",
           R"(struct A a{"PATH"};)",
           R"(struct A f() { return g("PATH"); };)",
           R"(struct A { static inline int x = f("PATH"); };)",
           R"(__attribute__((constructor)) inline void f() { g("PATH"); })",
           R"(inline __attribute__((global)) void f() { g("PATH"); })",
           R"(template <class T> int operator+(T, T) { return g("PATH"); })",
           R"(inline int* begin(A) { return g("PATH"); })",
           R"(inline int (f)(A) { return g("PATH"); } int x = f(1);)",
           R"(inline void f() { Registered<Hash("PATH")>::id; })",
           R"(struct A : Listed<A> { static int Add() { return g("PATH"); } };)",
           R"(struct A { A() { Listed<A>::id; } static int Add() { return g("PATH"); } };)",
           R"(struct F { F() { g("PATH"); } }; inline void f() { k<F><<<1, 1>>>(); })",
           R"(template <class T> __attribute__((global)) void k() { g("PATH"); }
              template <class T> void h() { Launch(k<T>); } inline void f() { h<int>(); })",
           R"(inline void f() { static_assert(sizeof("PATH") == 5); })",
       }) {
    EXPECT_TRUE(PathMayBeUsed(text)) << text;
  }
}

}  // namespace
}  // namespace cubind::engines::nvcc
