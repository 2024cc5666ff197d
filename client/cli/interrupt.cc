#include "client/cli/interrupt.h"

#include <csignal>

namespace cubind {
namespace {

// Global because a signal handler cannot be given a pointer.
std::atomic<Interrupt*> current_interrupt = nullptr;

}  // namespace

Interrupt::Interrupt() {
  current_interrupt = this;
  struct sigaction action {};
  action.sa_handler = Handle;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

Interrupt::~Interrupt() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  current_interrupt = nullptr;
}

void Interrupt::Handle(int signal) {
  Interrupt* interrupt = current_interrupt;
  if (interrupt == nullptr) return;
  interrupt->signal_ = signal;
  interrupt->canceller_.Cancel();
}

}  // namespace cubind
