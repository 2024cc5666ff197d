#include "client/lib/backend/fallback_backend.h"

#include "client/lib/backend/convert.h"
#include "client/lib/backend/local_compile.h"

namespace cubind {
namespace {

absl::StatusOr<Result> ResultInProcess(const Request& request, const Target& target) {
  CUBIND_ASSIGN_OR_RETURN(v1::Reply reply, CompileLocally(ToMessage(request, target)));
  Result result = FromMessage(std::move(reply), "");
  result.in_process = true;
  return result;
}

}  // namespace

Result FallbackBackend::Compile(const Request& request, const Target& target,
                                const Cancellation* cancellation) {
  if (request.cache_only || FallbackPolicy::Required()) {
    return daemon_.Compile(request, target, cancellation);
  }
  if (!policy_.ShouldAskDaemon()) {
    if (absl::StatusOr<Result> local = ResultInProcess(request, target); local.ok()) {
      return *std::move(local);
    }
  }
  Result result = daemon_.Compile(request, target, cancellation);
  if (result || result.error->kind == ErrorKind::kCompileError) policy_.DaemonAnswered();
  if (result || !FallbackPolicy::Covers(result.error->kind)) return result;
  // A compile in this process could not keep to the caller's limit.
  if (result.error->kind == ErrorKind::kTimeout && request.timeout.count() != 0) return result;

  absl::StatusOr<Result> local = ResultInProcess(request, target);
  if (local.ok()) {
    policy_.FellBack(*result.error);
    return *std::move(local);
  }
  if (local.status().message() != result.error->message) {
    absl::StrAppend(&result.error->message,
                    "; compiling in this process failed too: ", local.status().message());
  }
  return result;
}

}  // namespace cubind
