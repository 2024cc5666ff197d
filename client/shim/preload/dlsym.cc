// Wraps the functions for programs that open NVRTC or the driver at run time. dlopen is left alone,
// so programs find the same files as ever, and see their true paths.
#include <dlfcn.h>

#include <atomic>

#include "client/shim/preload/python_hook.h"
#include "client/shim/preload/wrappers.h"

namespace cubind::shim {
namespace {

#if defined(__x86_64__)
constexpr char kFirstGlibc[] = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr char kFirstGlibc[] = "GLIBC_2.17";
#else
#error "The shim is written for x86-64 and AArch64, where NVRTC is."
#endif

std::atomic<DlsymFunction> real_dlsym = nullptr;

void* WrappingDlsym(void* handle, const char* name) {
  return WrapperFor(name, RealDlsym()(handle, name));
}

void* HookingDlsym(void* handle, const char* name) {
  return LoadPythonHook() ? RealDlsym()(handle, name) : nullptr;
}

}  // namespace

DlsymFunction RealDlsym() {
  if (real_dlsym == nullptr) {
    real_dlsym = reinterpret_cast<DlsymFunction>(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc));
  }
  return real_dlsym;
}

// Says which function answers a call of dlsym. RTLD_NEXT, and RTLD_DEFAULT beyond the global scope,
// depend on the calling library, so the real dlsym must get those calls directly.
extern "C" [[gnu::used]] DlsymFunction cubind_choose_dlsym(void* handle, const char* name) {
  const DlsymFunction real = RealDlsym();
  if (handle == RTLD_NEXT) return real;
  if (handle != RTLD_DEFAULT && StartsFramework(name)) return &HookingDlsym;
  if (!IsWrapped(name)) return real;
  return handle == RTLD_DEFAULT && real(handle, name) == nullptr ? real : &WrappingDlsym;
}

}  // namespace cubind::shim

// The real dlsym knows its caller by the return address, so ours must end in a jump. C++ cannot
// promise one.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
  .p2align 4
dlsym:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call cubind_choose_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
)"
#else
    R"(
  hint 34
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_offset x30, -24
  stp x0, x1, [sp, 16]
  bl cubind_choose_dlsym
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x30
  br x16
)"
#endif
    R"(
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
