// Everything that reads or writes real files: whole files, Lookups, toolkits and cgroups.
#include "common/base/files.h"

#include <random>

#include "common/base/process.h"
#include "common/cuda/discovery.h"
#include "common/files/file_index.h"
#include "common/files/folders.h"
#include "common/files/stamps.h"
#include "server/worker/memory_guard.h"
#include "tests/support/real_toolkit.h"
#include "tests/support/unit.h"

namespace cubind::test::files {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using v1::Lookup;

TEST(Files, AnAtomicWriteReplacesTheFileAndLeavesNothingElse) {
  const TempFolder folder;
  const std::string path = folder.Write("a", "old");
  const std::string content("new\0bytes", 9);
  ASSERT_TRUE(WriteFileAtomically(path, content).ok());
  EXPECT_EQ(ReadFile(path).value(), content);
  folder.Write("taken/inside");
  EXPECT_THAT(WriteFileAtomically(folder / "taken", "x"), FailsWith(InvalidRequest, "taken"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(Files, AFailedReadNamesThePathAndTheCause) {
  const TempFolder folder;
  EXPECT_THAT(ReadFile(folder / "absent"), FailsWith(InvalidRequest, "absent': No such file"));
  EXPECT_THAT(ReadFile(folder.path()), FailsWith(InvalidRequest, "Is a directory"));
  EXPECT_THAT(ReadFile(folder.Write("five", "12345"), 4), FailsWith(LimitExceeded, "4 B"));
  EXPECT_EQ(ReadFile(folder / "five", 5).value(), "12345");
}

TEST(Files, FilesThatStateNoSizeAreReadToTheEndOrTheLimit) {
  EXPECT_GT(ReadFile("/proc/self/status").value().size(), 256);
  EXPECT_THAT(ReadFile("/dev/zero", 1000), FailsWith(LimitExceeded, "/dev/zero"));
}

FileFacts Examine(FileIndex& index, const std::string& path) {
  return FileIndex::Scan(index, 100).Examine(path);
}

TEST(FileIndex, TellsFilesFoldersAndAbsentPathsApart) {
  const TempFolder folder;
  FileIndex index;
  EXPECT_EQ(Examine(index, folder.Write("a.h", "a")).digest, Digest::Of("a"));
  EXPECT_EQ(Examine(index, folder.path()).kind, Lookup::KIND_FOLDER);
  EXPECT_EQ(Examine(index, folder / "b.h").kind, Lookup::KIND_ABSENT);
  EXPECT_EQ(Examine(index, folder / "a.h/b.h").kind, Lookup::KIND_ABSENT);
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_EQ(Examine(index, folder / "pipe").kind, Lookup::KIND_REFUSED);
  const Lookup large = Examine(index, folder.Write("large.h", std::string(101, 'x'))).ToLookup();
  EXPECT_EQ(large.size(), 101);
  EXPECT_EQ(large.digest(), "");
}

// One test, because files must be seconds old before the index remembers them.
TEST(FileIndex, NothingThatItRemembersHidesAChange) {
  const TempFolder folder;
  const std::string edited = folder.Write("edit/a.h", "old");
  for (const char* name : {"new/x", "deep/x", "link/x", "target/x", "one/x", "two/a.h"}) {
    folder.Write(name);
  }
  fs::create_symlink(folder / "target/a.h", folder / "link/a.h");
  fs::create_symlink("one", folder / "current");
  ASSERT_TRUE(Eventually([&] { return FileStamp::Of(folder.path())->Settled(); }));

  FileIndex index;
  const auto appearing = {"new/a.h", "deep/er/a.h", "link/a.h", "current/a.h"};
  EXPECT_EQ(Examine(index, edited).digest, Digest::Of("old"));
  for (const char* name : appearing) {
    EXPECT_EQ(Examine(index, folder / name).kind, Lookup::KIND_ABSENT) << name;
  }

  const std::string table = DigestMemo::UsualPath();
  ASSERT_EQ(DigestMemo(table).Find(*FileStamp::Of(edited)), Digest::Of("old"));

  const fs::file_time_type mtime = fs::last_write_time(edited);
  fs::last_write_time(folder.Write("edit/a.h", "new"), mtime);
  for (const char* name : {"new/a.h", "deep/er/a.h", "target/a.h"}) folder.Write(name);
  fs::remove(folder / "current");
  fs::create_symlink("two", folder / "current");
  EXPECT_EQ(Examine(index, edited).digest, Digest::Of("new"));
  FileIndex of_another_process;
  EXPECT_EQ(Examine(of_another_process, edited).digest, Digest::Of("new"));
  for (const char* name : appearing) {
    EXPECT_EQ(Examine(index, folder / name).kind, Lookup::KIND_FILE) << name;
  }
}

TEST(StampWithMount, ChangesOnlyAMadeUpStampOnALocalMount) {
  const TempFolder folder;
  const std::string fresh = folder.Write("a.h", "a");
  Folders folders;
  const auto [stamp, mount] = folders.StatusOf(folders.Around(fresh), fresh).value();
  EXPECT_EQ(stamp, FileStamp::Of(fresh));
  EXPECT_EQ(StampWithMount(fresh, stamp, mount), stamp);

  FileStamp made_up = stamp;
  made_up.ctime_ns = 1'000'000'000;
  EXPECT_EQ(StampWithMount("/proc/version", made_up, mount + 1), made_up);
  EXPECT_EQ(StampWithMount(fresh, made_up, 0), made_up);
  const FileStamp mounted = StampWithMount(fresh, made_up, mount);
  if (mounted == made_up) GTEST_SKIP() << "needs Linux 6.8, and ext4 or an overlay";
  EXPECT_NE(mounted.device, made_up.device);
  EXPECT_EQ(StampWithMount(fresh, made_up, mount), mounted);
  EXPECT_NE(StampWithMount(fresh, made_up, mount + 2), mounted);
}

// More folders than are kept open, under every kind of name, with the plain calls as the oracle.
TEST(Folders, AgreeWithTheKernelOnRandomPaths) {
  const TempFolder top;
  std::vector<std::string> names = {"", ".", "..", "absent", "file", "link", "up", "dangling"};
  for (const char* outer : {"a", "b", "c"}) {
    names.emplace_back(outer);
    for (const char* inner : {"", "/a", "/b", "/c"}) {
      const std::string folder = absl::StrCat("x/y/z/", outer, inner);
      top.Write(folder + "/file");
      fs::create_symlink("file", top / (folder + "/link"));
      fs::create_symlink("..", top / (folder + "/up"));
      fs::create_symlink("absent", top / (folder + "/dangling"));
    }
  }
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const ptrdiff_t before = descriptors();
  std::mt19937 random(1);
  Folders folders;
  int found = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string path = top / "x/y/z/a";
    for (size_t depth = 1 + random() % 4; depth > 0; --depth)
      absl::StrAppend(&path, "/", names[random() % names.size()]);
    Folders::Folder& folder = folders.Around(path);
    const auto status = folder.error == 0 ? folders.StatusOf(folder, path) : std::nullopt;
    const std::optional<FileStamp> expected = FileStamp::Of(path);
    ASSERT_EQ(status.has_value(), expected.has_value()) << path;
    if (!status || !expected) continue;
    ASSERT_EQ(status->stamp.inode, expected->inode) << path;
    ASSERT_EQ(folders.Resolve(path), RealPath(path)) << path;
    ++found;
  }
  EXPECT_GT(found, 2000);
  EXPECT_EQ(descriptors() - before, 40);
}

TEST(DigestMemo, KeepsEveryHeaderOfALargeCompile) {
  const TempFolder folder;
  const std::string table = folder / "digests";
  DigestMemo memo(table);
  const auto stamp = [](uint64_t inode) { return FileStamp{.inode = inode, .ctime_ns = 1}; };
  for (uint64_t i = 0; i < 2000; ++i) memo.Add(stamp(i), Digest::Of(absl::StrCat(i)));
  for (uint64_t i = 0; i < 2000; ++i) ASSERT_EQ(memo.Find(stamp(i)), Digest::Of(absl::StrCat(i)));
}

TEST(DigestMemo, KnowsAStampInAnotherProcessButNotAChangedOneOrADamagedSlot) {
  const TempFolder folder;
  const std::string table = folder / "digests";
  FileStamp stamp{.device = 1, .inode = 2, .size = 3, .mtime_ns = 4, .ctime_ns = 5};
  DigestMemo(table).Add(stamp, Digest::Of("a"));
  EXPECT_EQ(DigestMemo(table).Find(stamp), Digest::Of("a"));
  FileStamp touched = stamp;
  ++touched.ctime_ns;
  EXPECT_EQ(DigestMemo(table).Find(touched), std::nullopt);

  std::string bytes = ReadFile(table).value();
  bytes[bytes.find(Digest::Of("a").bytes())] ^= 1;
  folder.Write("digests", bytes);
  EXPECT_EQ(DigestMemo(table).Find(stamp), std::nullopt);

  stamp.ctime_ns = 0;
  DigestMemo(table).Add(stamp, Digest::Of("a"));
  EXPECT_EQ(DigestMemo(table).Find(stamp), std::nullopt);
}

TEST(FileIndex, LookupsHoldOnlyWhileIdentitiesAndWantedTimesDo) {
  const TempFolder folder;
  FileIndex index;
  fs::create_symlink(folder.Write("a.h", "text"), folder / "b.h");
  v1::LookupSet set;
  for (const char* name : {"a.h", "b.h", "c.h"}) {
    *set.add_client() = Examine(index, folder / name).ToLookup();
    set.mutable_client()->rbegin()->set_path(name);
  }
  set.mutable_client(1)->set_same_as(1);
  const auto holds = [&](bool timestamps) {
    return GivesLookups(set.client(), timestamps,
                        [&](const std::string& name) { return Examine(index, folder / name); });
  };
  EXPECT_TRUE(holds(true));
  fs::last_write_time(folder / "a.h", fs::last_write_time(folder / "a.h") - std::chrono::hours(1));
  EXPECT_FALSE(holds(true));
  EXPECT_TRUE(holds(false));
  fs::remove(folder / "b.h");
  folder.Write("b.h", "text");
  EXPECT_FALSE(holds(false));
}

TEST(Discovery, FindsEveryPartOfACudaRoot) {
  const TempFolder root;
  const std::string target = "cuda [13]/targets/x86_64-linux/";
  const std::string nvrtc = root.Write(target + "lib/libnvrtc.so.13.0.88");
  fs::create_symlink(nvrtc, root / (target + "lib/libnvrtc.so.13"));
  fs::create_symlink(root / (target + "lib"), root / "cuda [13]/lib64");
  root.Write(target + "lib/libnvrtc-builtins.alt.so.13.0");
  root.Write(target + "include/cuda_fp16.h");
  root.Write(target + "include/cccl/cub/cub.cuh");
  const std::map<std::string, std::vector<std::string>> expected = {
      {"nvrtc", {nvrtc, root.Write(target + "lib/libnvrtc-builtins.so.13.0")}},
      {"link", {root.Write(target + "lib/libnvJitLink.so.13")}},
      {"fatbin", {root.Write("cuda [13]/bin/fatbinary")}}};
  for (const std::string& place : {root / "cuda [13]", root / "cuda [13]/lib64", nvrtc}) {
    const std::vector<Toolkit> found = ToolkitsAt(place);
    ASSERT_EQ(found.size(), 1) << place;
    EXPECT_EQ(found[0].tools, expected);
    EXPECT_THAT(found[0].include_folders,
                ElementsAre(root / (target + "include"), root / (target + "include/cccl")));
  }
}

TEST(Discovery, FindsTheHeadersOfCondaAndOfDebian) {
  for (const auto& [lib, include] : {std::pair("lib/", "targets/x86_64-linux/include"),
                                     std::pair("lib/x86_64-linux-gnu/", "include")}) {
    const TempFolder prefix;
    prefix.Write(std::string(lib) + "libnvrtc.so.12");
    prefix.Write(std::string(include) + "/cuda_fp16.h");
    const std::vector<Toolkit> found = ToolkitsAt(prefix.path());
    ASSERT_EQ(found.size(), 1) << lib;
    EXPECT_THAT(found[0].include_folders, ElementsAre(prefix / include));
  }
}

TEST(Discovery, KeepsTheWheelsOfTwoCudaVersionsApart) {
  const TempFolder venv;
  const std::string nvidia = "lib/python3.12/site-packages/nvidia/";
  for (const char* name :
       {"cu13/lib/libnvrtc.so.13", "cu13/lib/libnvrtc-builtins.so.13.0", "cu13/include/cuda_fp16.h",
        "cuda_nvrtc/lib/libnvrtc.so.12", "cuda_nvrtc/lib/libnvrtc-builtins.so.12.9",
        "cuda_runtime/include/cuda_fp16.h", "cuda_cccl/include/cub/cub.cuh"}) {
    venv.Write(nvidia + name);
  }
  const std::string linker = venv.Write(nvidia + "nvjitlink/lib/libnvJitLink.so.12");
  for (const std::string& place : {venv.path(), venv / (nvidia + ".."), venv / nvidia}) {
    const std::vector<Toolkit> found = ToolkitsAt(place);
    ASSERT_EQ(found.size(), 2) << place;
    EXPECT_THAT(found[0].include_folders, ElementsAre(venv / (nvidia + "cu13/include")));
    EXPECT_FALSE(found[0].can_link);
    EXPECT_THAT(found[1].include_folders, ElementsAre(venv / (nvidia + "cuda_runtime/include"),
                                                      venv / (nvidia + "cuda_cccl/include")));
    EXPECT_THAT(found[1].tools.at("link"), ElementsAre(linker));
  }
}

TEST(Discovery, FindsNothingWhereThereIsNothing) {
  const TempFolder folder;
  for (const std::string& place : {folder.path(), folder / "absent", std::string()}) {
    EXPECT_THAT(ToolkitsAt(place), IsEmpty()) << place;
  }
}

TEST(Resources, TheTightestCgroupAboveTheProcessCounts) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "0::/pod/job\n");
  root.Write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(Resources(root.path()).FreeMemory(), 8000 * 1024);
  root.Write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(Resources(root.path()).UsableCores(), Resources(root / "none").UsableCores());
  root.Write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "1000\n");
  root.Write("sys/fs/cgroup/pod/memory.current", "700\n");
  root.Write("sys/fs/cgroup/pod/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(Resources(root.path()).FreeMemory(), 600);
  EXPECT_EQ(Resources(root.path()).UsableCores(), 1);
  root.Write("sys/fs/cgroup/pod/memory.current", "5000\n");
  EXPECT_EQ(Resources(root.path()).FreeMemory(), 0);
}

TEST(Resources, AContainerSeesItsVersion1CgroupAtTheRoot) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:pids:/\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
  root.Write("sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n");
  root.Write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 400\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(Resources(root.path()).FreeMemory(), 1500);
  EXPECT_EQ(Resources(root.path()).UsableCores(), 1);
}

TEST(Resources, Version1ControllersMayBeListedInAnyOrder) {
  for (const std::string folder : {"cpu", "cpuacct,cpu"}) {
    const TempFolder root;
    root.Write("proc/self/cgroup", "3:cpuacct,cpu:/\n2:blkio,memory:/\n");
    root.Write("sys/fs/cgroup/" + folder + "/cpu.cfs_quota_us", "100000\n");
    root.Write("sys/fs/cgroup/" + folder + "/cpu.cfs_period_us", "100000\n");
    EXPECT_EQ(Resources(root.path()).UsableCores(), 1) << folder;
    root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    EXPECT_EQ(Resources(root.path()).MemoryLimit(), std::nullopt);
    root.Write("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 3000\n");
    EXPECT_EQ(Resources(root.path()).MemoryLimit(), 3000);
  }
}

TEST(MemoryGuard, EndsTheLargestCompileAndOnlyWhereTheWholeCgroupWouldBeKilled) {
  const TempFolder root;
  root.Write("proc/self/cgroup", "0::/\n");
  root.Write("sys/fs/cgroup/memory.max", "8000\n");
  root.Write("sys/fs/cgroup/memory.current", "7500\n");
  EXPECT_FALSE(MemoryGuard(Resources(root.path())).MustEnd(1, 500));
  root.Write("sys/fs/cgroup/memory.oom.group", "1\n");
  MemoryGuard guard{Resources(root.path())};
  EXPECT_TRUE(Eventually([&] { return guard.MustEnd(1, 500) && !guard.MustEnd(2, 400); }));
  // The larger one has stopped reporting.
  EXPECT_TRUE(Eventually([&] { return guard.MustEnd(2, 400); }));
  root.Write("sys/fs/cgroup/memory.stat", "active_file 400\nslab_reclaimable 200\n");
  EXPECT_FALSE(guard.MustEnd(2, 400));
  EXPECT_EQ(Resources(root.path()).FreeMemory(), 100);
}

TEST(Resources, MappedFilesAreNotPrivateMemory) {
  const TempFolder root;
  root.Write("proc/7/statm", "900 50 30 1 0 40 0\n");
  EXPECT_EQ(Resources(root.path()).PrivateMemory(7), 20 * getpagesize());
  EXPECT_EQ(Resources(root.path()).PrivateMemory(8), 0);
}

}  // namespace
}  // namespace cubind::test::files
