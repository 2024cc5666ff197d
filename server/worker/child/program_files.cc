#include "server/worker/child/program_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/source_text.h"
#include "server/worker/pipe.h"
#include "server/worker/scratch_folder.h"

namespace cubind {
namespace {

constexpr char kStableFolder[] = "/__cubind_directory";

std::string PreloadedLibrary() { return RealPath(InstallFolder() + "/../lib/libcubind-files.so"); }

}  // namespace

ProgramFiles::ProgramFiles(const std::vector<std::string>& tool_files, std::vector<Rename> renames,
                           SandboxPolicy& policy)
    : library_(PreloadedLibrary()), tool_files_(tool_files), renames_(std::move(renames)) {
  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  own_end_ = UniqueFd(ends[0]);
  programs_end_ = UniqueFd(ends[1]);
  policy.libraries.insert(policy.libraries.end(), tool_files.begin(), tool_files.end());
  policy.readable.insert(policy.readable.end(), {library_, "/dev/urandom", "/usr/lib/locale"});
}

void ProgramFiles::Begin(const internal::ToWorker& message, Ask ask) {
  const internal::Job& job = message.job();
  current_ = {.job = &job,
              .ask = std::move(ask),
              .folder = job.real_directory().empty() ? kStableFolder : job.real_directory()};
  for (const v1::Lookup& lookup : message.known()) current_.known.emplace(lookup.path(), &lookup);
  // These are no Lookups.
  const auto add = [&](absl::string_view path, const std::string* content) {
    File file{.input = content, .inode = current_.inodes.size() + 1};
    file.lookup.set_kind(content == nullptr ? v1::Lookup::KIND_FOLDER : v1::Lookup::KIND_FILE);
    file.lookup.set_size(content == nullptr ? 0 : content->size());
    current_.inodes.try_emplace(absl::StrCat("input ", path), file.inode);
    current_.files.try_emplace(StablePath(path), std::move(file));
  };
  add(".", nullptr);
  add(files_protocol::kInputFolder, nullptr);
  for (const v1::Header& input : job.inputs()) add(input.name(), &input.content());
}

std::string ProgramFiles::LibraryPath(const std::string& name) const {
  return JoinPath(FolderOf(library_), name);
}

std::vector<std::string> ProgramFiles::Environment(const std::string& first_library) const {
  // LD_PRELOAD cannot name a path with a space or a colon, so the library is found by its folder.
  const bool by_folder = library_.find_first_of(" :") != std::string::npos;
  std::string preload = by_folder ? "libcubind-files.so" : library_;
  if (!first_library.empty())
    preload = absl::StrCat(by_folder ? first_library : LibraryPath(first_library), ":", preload);
  return {absl::StrCat("LD_PRELOAD=", preload),
          absl::StrCat("LD_LIBRARY_PATH=", by_folder ? FolderOf(library_) : ""),
          absl::StrCat("TMPDIR=", files_protocol::kScratch),
          absl::StrCat(files_protocol::kFolderVariable, "=", current_.folder),
          absl::StrCat(files_protocol::kSeedVariable, "=", current_.job->seed())};
}

void ProgramFiles::Serve() {
  struct {
    files_protocol::Request request;
    std::array<char, PATH_MAX> path;
  } message;  // NOLINT(cppcoreguidelines-pro-type-member-init): only what arrives is read.
  UniqueFd reply_socket;
  const ssize_t size =
      ReceiveWithDescriptor(own_end_.get(), {&message, sizeof message}, MSG_DONTWAIT, reply_socket);
  if (size < static_cast<ssize_t>(sizeof message.request) || !reply_socket) return;
  UniqueFd opened;
  files_protocol::Reply reply =
      Answer(message.request, {message.path.data(), size - sizeof message.request}, opened);
  SendWithDescriptor(reply_socket.get(), {&reply, sizeof reply}, MSG_NOSIGNAL | MSG_DONTWAIT,
                     opened.get());
}

files_protocol::Reply ProgramFiles::Answer(const files_protocol::Request& request,
                                           const std::string& path, UniqueFd& opened) {
  if (request.operation == files_protocol::Operation::kClockRead) {
    current_.clock_read = true;
    return {};
  }
  if (request.operation == files_protocol::Operation::kWriteFailed) {
    current_.problem.Update(ScratchFolder::Trouble(path));
    return {};
  }
  const std::string stable = StablePath(path);
  const auto known = current_.files.find(stable);
  const bool own =
      known != current_.files.end() && (known->second.input != nullptr || stable == ".");
  if (!own && (!request.reads_source || IsToolFile(path))) return {.real = true};

  File& file = known != current_.files.end() ? known->second : LookUp(stable);
  const bool regular = file.lookup.kind() == v1::Lookup::KIND_FILE;
  const bool opens = request.operation == files_protocol::Operation::kOpen;
  if (opens && regular) opened = Open(stable, file);
  current_.answers[request.pid].push_back(AnswerFor(stable, file, opens && regular));
  if (file.lookup.kind() == v1::Lookup::KIND_ABSENT) return {.error = ENOENT};
  if (opens) {
    // gcc, too, goes on to the next include folder.
    if (!regular) return {.error = ENOENT};
    if (!opened) return {.error = EIO};
  }
  files_protocol::Reply reply{};
  reply.status.st_dev = reply.status.st_nlink = 1;
  reply.status.st_ino = file.inode;
  reply.status.st_mode = regular ? S_IFREG | 0444 : S_IFDIR | 0555;
  reply.status.st_size = static_cast<off_t>(file.lookup.size());
  return reply;
}

ProgramFiles::Answered ProgramFiles::AnswerFor(const std::string& path, const File& file,
                                               bool opened) {
  return {.path = path,
          .opened = opened,
          .kind = file.lookup.kind(),
          .digest = file.input == nullptr ? file.lookup.digest() : Digest::Of(*file.input).bytes(),
          .inode = file.inode,
          .mtime = opened ? file.mtime : 0};
}

std::vector<ProgramFiles::Answered> ProgramFiles::AnswersTo(pid_t pid) const {
  const auto found = current_.answers.find(pid);
  return found == current_.answers.end() ? std::vector<Answered>() : found->second;
}

bool ProgramFiles::AnswersHold(const std::vector<Answered>& answers) {
  // Inodes are numbered anew for each job. What must hold is which paths name one file.
  absl::flat_hash_map<ino_t, ino_t> new_inodes;
  absl::flat_hash_map<ino_t, ino_t> old_inodes;
  return std::ranges::all_of(answers, [&](const Answered& then) {
    const auto known = current_.files.find(then.path);
    File& file = known != current_.files.end() ? known->second : LookUp(then.path);
    if (file.lookup.kind() != then.kind) return false;
    // Opening has an effect only on the second file with some content.
    if (then.opened && FirstWithContent(file).inode != file.inode) Open(then.path, file);
    const Answered now = AnswerFor(then.path, file, then.opened);
    return now.digest == then.digest && now.mtime == then.mtime &&
           new_inodes.try_emplace(then.inode, now.inode).first->second == now.inode &&
           old_inodes.try_emplace(now.inode, then.inode).first->second == then.inode;
  });
}

const ProgramFiles::File& ProgramFiles::FirstWithContent(const File& file) {
  return *current_.first_with_digest.try_emplace(file.lookup.digest(), &file).first->second;
}

std::string ProgramFiles::StablePath(absl::string_view path) const {
  for (const Rename& rename : renames_) {
    if (absl::ConsumePrefix(&path, rename.real_prefix))
      return absl::StrCat(rename.stable_prefix, path);
  }
  if (path == current_.folder) return ".";
  if (current_.folder == kStableFolder)
    absl::ConsumePrefix(&path, absl::StrCat(kStableFolder, "/"));
  return std::string(path);
}

std::string ProgramFiles::WithStableNames(absl::string_view text) const {
  std::vector<std::pair<std::string, std::string>> names;
  for (const Rename& rename : renames_) {
    names.emplace_back(rename.real_prefix, rename.stable_prefix);
    // As a depfile spells it.
    names.emplace_back(absl::StrReplaceAll(rename.real_prefix, {{" ", "\\ "}}),
                       rename.stable_prefix);
  }
  return absl::StrReplaceAll(text, names);
}

bool ProgramFiles::IsToolFile(const std::string& path) const {
  return std::ranges::any_of(tool_files_, [&](const std::string& file) {
    return BaseNameOf(file) == BaseNameOf(path) && RealPath(file) == RealPath(path);
  });
}

ProgramFiles::File& ProgramFiles::LookUp(const std::string& path) {
  File& file = current_.files[path];
  current_.paths.push_back(path);
  if (const auto known = current_.known.find(path); known != current_.known.end()) {
    file.lookup = *known->second;
  } else {
    Fetch(path, file);
  }
  file.inode =
      current_.inodes.try_emplace(file.lookup.file_id(), current_.inodes.size() + 1).first->second;
  return file;
}

std::shared_ptr<const std::string> ProgramFiles::Fetch(const std::string& path, File& file) {
  internal::ServedFile served = current_.ask(path);
  file.lookup = served.lookup();
  auto content = std::make_shared<const std::string>(std::move(*served.mutable_content()));
  if (!file.lookup.digest().empty()) contents_.Put(file.lookup.digest(), content, content->size());
  return content;
}

UniqueFd ProgramFiles::Open(const std::string& path, File& file) {
  std::shared_ptr<const std::string> held;
  if (file.input == nullptr) held = contents_.Get(file.lookup.digest());
  if (file.input == nullptr && held == nullptr) held = Fetch(path, file);
  absl::string_view content = held == nullptr ? *file.input : *held;

  // gcc takes two files with `#pragma once` for one if their contents and mtimes are equal.
  const File& first = FirstWithContent(file);
  if (held != nullptr && first.inode != file.inode && absl::StrContains(content, "once")) {
    current_.timestamps = true;
    file.mtime = std::abs(file.lookup.mtime() - first.lookup.mtime());
  }

  absl::StatusOr<std::string> cleaned;
  if (current_.job->clean_files() && !IsCleanSource(content)) {
    cleaned = CleanSource(path, content);
    current_.problem.Update(cleaned.status());
    if (cleaned.ok()) content = *cleaned;
  }
  UniqueFd fd(memfd_create("source", MFD_CLOEXEC));
  const std::array<timespec, 2> times = {{{}, {file.mtime, 0}}};
  if (!WriteAll(fd.get(), content) || lseek(fd.get(), 0, SEEK_SET) != 0 ||
      futimens(fd.get(), times.data()) != 0) {
    current_.problem.Update(
        Unavailable("the worker cannot hand a file to the compiler: ", ErrnoText()));
    fd.Close();
  }
  return fd;
}

void ProgramFiles::Finish(internal::JobResult& result) const {
  result.mutable_paths()->Add(current_.paths.begin(), current_.paths.end());
  result.set_timestamps(current_.timestamps);
  v1::Entry& entry = *result.mutable_entry();
  if (current_.clock_read)
    entry.set_declined("the source uses __DATE__ or __TIME__; set SOURCE_DATE_EPOCH to cache it");
  if (current_.problem.ok()) return;
  result.set_fault(absl::IsInvalidArgument(current_.problem) ? internal::JobResult::FAULT_OPTION
                                                             : internal::JobResult::FAULT_INTERNAL);
  entry.set_log(std::string(current_.problem.message()));
}

}  // namespace cubind
