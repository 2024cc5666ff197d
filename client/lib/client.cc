#include "cubind/client.h"

#include <atomic>
#include <filesystem>
#include <system_error>
#include <utility>

#include "client/lib/backend.h"
#include "client/lib/local_gpu.h"
#include "client/lib/pending_state.h"

namespace cubind {
namespace {

Result FailedResult(Error error) {
  Result result;
  result.error = std::move(error);
  return result;
}

Expected<Target> TargetOf(const Request& request) {
  if (request.verbatim) return request.target;
  Expected<Target> target = WithLocalGpu(request.target, request.options);
  if (target) return target;
  return Error{target.error().kind,
               "the request names no arch, so it is for this machine's GPU, but " +
                   target.error().message + "; to compile without one, set Target::arch"};
}

}  // namespace

class Client::Impl {
 public:
  explicit Impl(ClientOptions options) : options_(std::move(options)) {}
  ~Impl() { delete backend_.load(); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  // The backend is made on first use. There is no lock, since another thread could hold it at a
  // fork.
  Expected<Backend*> GetBackend() {
    Backend* backend = backend_;
    if (backend != nullptr) return backend;
    const Expected<const BackendLibrary*> library = LoadBackendLibrary();
    if (!library) return library.error();
    std::unique_ptr<Backend> fresh = (*library)->new_backend(options_);
    return backend_.compare_exchange_strong(backend, fresh.get()) ? fresh.release() : backend;
  }

 private:
  const ClientOptions options_;
  std::atomic<Backend*> backend_{nullptr};
};

Client::Client(ClientOptions options) : impl_(std::make_shared<Impl>(std::move(options))) {}

Result Client::Compile(const Request& request) const {
  const Expected<Target> target = TargetOf(request);
  if (!target) return FailedResult(target.error());
  const Expected<Backend*> backend = impl_->GetBackend();
  if (!backend) return FailedResult(backend.error());
  return (*backend)->Compile(request, *target, {});
}

PendingResult Client::CompileAsync(Request request) const {
  PendingResult pending(std::make_unique<PendingResult::State>());
  PendingResult::State& state = *pending.state_;
  // The GPU and the working directory are those of this thread, at this moment.
  const Expected<Target> target = TargetOf(request);
  const Expected<Backend*> backend = impl_->GetBackend();
  if (!target || !backend) {
    state.promise.set_value(FailedResult(target ? backend.error() : target.error()));
    return pending;
  }
  request.target = *target;
  std::error_code ignored;
  if (request.working_directory.empty()) {
    request.working_directory = std::filesystem::current_path(ignored);
  } else {
    request.working_directory = std::filesystem::absolute(request.working_directory, ignored);
  }

  state.client = impl_;
  try {
    state.thread = std::jthread(
        [&state, backend = *backend, request = std::move(request)](const std::stop_token& stop) {
          state.promise.set_value(backend->Compile(request, request.target, stop));
        });
  } catch (const std::system_error& error) {
    state.promise.set_value(FailedResult(
        {ErrorKind::kOverloaded, std::string("cannot start a thread: ") + error.what() +
                                     "; wait for some of the pending compiles first"}));
  }
  return pending;
}

Result Client::Find(Request request) const {
  request.cache_only = true;
  return Compile(request);
}

Expected<Capabilities> Client::GetCapabilities(const Request& request) const {
  const Expected<Target> target = request.target.arch.empty() ? request.target : TargetOf(request);
  if (!target) return target.error();
  const Expected<Backend*> backend = impl_->GetBackend();
  if (!backend) return backend.error();
  return (*backend)->GetCapabilities(request, *target);
}

Expected<ToolkitInfo> Client::AddToolkit(const std::string& path) const {
  const Expected<Backend*> backend = impl_->GetBackend();
  if (!backend) return backend.error();
  return (*backend)->AddToolkit(path);
}

Expected<ToolkitInfo> Client::MatchToolkit(const std::string& library) const {
  const Expected<Backend*> backend = impl_->GetBackend();
  if (!backend) return backend.error();
  return (*backend)->MatchToolkit(library);
}

}  // namespace cubind
