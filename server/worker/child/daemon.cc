#include "server/worker/child/daemon.h"

#include <unistd.h>

namespace cubind {

void Daemon::MarkStart(v1::FromWorker& message) {
  if (checkpoints_ == nullptr) return;
  switch (checkpoints_->Save(UniqueFd())) {
    case Checkpoints::Point::kSaved:
      message.mutable_hello()->set_layout(checkpoints_->layout());
      break;
    case Checkpoints::Point::kRestored:
      message.mutable_result();
      break;
    case Checkpoints::Point::kFailed:
      checkpoints_.reset();
  }
}

v1::Job Daemon::NextJob(v1::FromWorker message) {
  while (true) {
    v1::Job job;
    if (!pipe_.Send(message).ok() || !pipe_.Receive(job).ok()) _exit(1);
    if (!job.has_rewind() && !job.has_save()) return job;
    if (checkpoints_ == nullptr) _exit(1);
    UniqueFd image = pipe_.TakeDescriptor();
    if (job.has_rewind()) checkpoints_->Restore(std::move(image), job.rewind().wipe());
    message.mutable_result()->Clear();
    if (!image || LayoutChanged() ||
        checkpoints_->Save(std::move(image)) == Checkpoints::Point::kFailed) {
      message.mutable_result()->set_fault(v1::JobResult::FAULT_INTERNAL);
    }
  }
}

v1::ServedFile Daemon::Ask(const std::string& path) {
  v1::FromWorker question;
  question.set_ask(path);
  v1::ServedFile file;
  if (!pipe_.Send(question).ok() || !pipe_.Receive(file).ok()) _exit(1);
  return file;
}

}  // namespace cubind
