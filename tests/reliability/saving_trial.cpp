// Saves that go wrong. Each leaves the old checkpoint or the new one, and the live model as it was.

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <random>
#include <thread>

#include "support/with_files.h"
#include "trials.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;

class SavingTrials : public WithFiles {
 protected:
  SavingTrials() {
    checkpoint.add("version", version).add("weights", weights);
    checkpoint.save(path);
  }

  void advance() { weights.value().fill(static_cast<double>(++version)); }

  bool is_whole() const { return all(weights == static_cast<double>(version)).item() != 0; }

  // Runs `body` in a process of its own, which exits with 0 if that gives true.
  static pid_t start(const std::function<bool()>& body) {
    const pid_t child = fork();
    if (child == 0) _exit(body() ? 0 : 1);
    return child;
  }

  static int wait_for(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  // Under `obstacle`, a save must throw with this reason, and change nothing.
  void expect_refused(const std::function<void()>& obstacle, const std::string& reason) {
    const std::string before = read(path);
    const pid_t child = start([&] {
      advance();
      obstacle();
      return fails_with([&] { checkpoint.save(path); }, {path, reason}) && version == 1 &&
             is_whole();
    });
    EXPECT_EQ(wait_for(child), 0);
    EXPECT_EQ(read(path), before);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder()), {}), 1);
  }

  // Covers the folder with an empty tmpfs of 1 MiB and 8 files, which only this process sees.
  // Returns 0, or the system's error.
  int mount_small_disk() const {
#ifdef __linux__
    const auto set = [](const std::string& name, const std::string& value) {
      return (std::ofstream("/proc/self/" + name) << value << std::flush).good();
    };
    const std::string user = "0 " + std::to_string(geteuid()) + " 1";
    const std::string group = "0 " + std::to_string(getegid()) + " 1";
    const bool is_mounted =
        unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("setgroups", "deny") &&
        set("uid_map", user) && set("gid_map", group) &&
        mount("tmpfs", folder().c_str(), "tmpfs", 0, "size=1m,nr_inodes=8") == 0;
    return is_mounted ? 0 : errno;
#else
    return ENOSYS;
#endif
  }

  // Once `fill` has put its files in a folder on that disk, a save must throw and change nothing.
  // With them gone, it must work.
  void expect_full_disk_survived(const std::function<void()>& fill) {
    const pid_t child = start([&] {
      if (mount_small_disk() != 0) return false;
      checkpoint.save(path);
      const std::string before = read(path);
      fs::create_directory(folder() + "/filler");
      fill();
      const uintmax_t room = fs::space(folder()).available;
      advance();
      EXPECT_ERROR(checkpoint.save(path), path, "No space left on device");
      EXPECT_TRUE(version == 1 && is_whole() && read(path) == before);
      EXPECT_EQ(fs::space(folder()).available, room);
      fs::remove_all(folder() + "/filler");
      EXPECT_EQ(std::distance(fs::directory_iterator(folder()), {}), 1);
      checkpoint.save(path);
      advance();
      checkpoint.load(path);
      return version == 1 && is_whole() && !HasFailure();
    });
    EXPECT_EQ(wait_for(child), 0);
  }

  const std::string path = folder() + "/run.safetensors";
  int64_t version = 0;
  Variable weights = parameter(Tensor::zeros({60'000}));
  io::Checkpoint checkpoint;
};

TEST_F(SavingTrials, AKilledProcessLeavesTheOldStateOrTheNew) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  checkpoint.save(path);
  const Clock::duration of_a_save = Clock::now() - began;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int64_t with_new_state = 0;
  for (int64_t trial = 0; trial < trial_size(10, 200); ++trial) {
    const int64_t old_version = version;
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t child = start([&] {
      advance();
      close(ends[1]);
      for (;;) checkpoint.save(path);
      return false;
    });
    close(ends[1]);
    char nothing = 0;
    ASSERT_EQ(::read(ends[0], &nothing, 1), 0);  // Until the child is about to save.
    close(ends[0]);
    std::this_thread::sleep_for(of_a_save * (random() % 200) / 100);
    kill(child, SIGKILL);
    ASSERT_EQ(wait_for(child), SIGKILL);
    checkpoint.load(path);
    ASSERT_TRUE(version == old_version || version == old_version + 1);
    ASSERT_TRUE(is_whole());
    with_new_state += version - old_version;
  }
  report("kills that left the old state", trial_size(10, 200) - with_new_state);
  report("kills that left the new state", with_new_state);
}

TEST_F(SavingTrials, AWriteThatRunsOutOfRoom) {
  for (const rlim_t room : {0, 100, 200'000}) {
    expect_refused(
        [&] {
          const rlimit limit{room, room};
          std::signal(SIGXFSZ, SIG_IGN);
          setrlimit(RLIMIT_FSIZE, &limit);
        },
        "too large");
  }
}

TEST_F(SavingTrials, AFullDisk) {
  if (trial_size(0, 1) == 0) GTEST_SKIP() << "only the full trials mount a disk";
  const int status = wait_for(start([&]() -> bool { _exit(mount_small_disk()); }));
  if (const int error = WEXITSTATUS(status); error != 0)
    GTEST_SKIP() << "cannot mount a tmpfs in a private namespace: " << std::strerror(error);
  for (const size_t room : {0, 4096, 200'000}) {
    expect_full_disk_survived(
        [&] { write(std::string(fs::space(folder()).available - room, 'x'), "filler/large"); });
  }
  expect_full_disk_survived([&] {
    for (int file = 0; file < 8; ++file) write("", "filler/" + std::to_string(file));
  });
  report("saves to a full disk", 4);
}

TEST_F(SavingTrials, AReadOnlyFolder) {
  fs::permissions(path, fs::perms::all);
  fs::permissions(folder(), fs::perms{0555});
  constexpr uid_t kNobody = 65534;  // Permissions do not stop root.
  expect_refused([] { ASSERT_TRUE(geteuid() != 0 || seteuid(kNobody) == 0); }, "Permission denied");
  fs::permissions(folder(), fs::perms::owner_all);
}

TEST_F(SavingTrials, AFlippedBitIsRefusedAndTheModelStays) {
  const std::string bytes = read(path);
  advance();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int64_t trial = 0; trial < trial_size(20, 2000); ++trial) {
    std::string damaged = bytes;
    char& byte = damaged[random() % (trial % 2 == 0 ? 300 : bytes.size())];
    byte = static_cast<char>(byte ^ (1 << random() % 8));
    write(damaged, "run.safetensors");
    ASSERT_TRUE(fails_with([&] { checkpoint.load(path); }, {path}));
    ASSERT_TRUE(version == 1 && is_whole());
  }
  report("flipped bits", trial_size(20, 2000));
}

}  // namespace
}  // namespace reel::test
