#include <reel/backend/internal/cpu_quota.h>

#include "support/with_files.h"

namespace reel::test {
namespace {

class CpuQuota : public WithFiles {
 protected:
  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(folder() + path).parent_path());
    write(text, path.substr(1));
  }

  void join_version_2(const std::string& group) const {
    put("/proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /cg rw,nosuid shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("/proc/self/cgroup", "1:name=systemd:/other\n0::" + group + "\n");
  }

  void join_version_1(const std::string& group, const std::string& top_group = "/") const {
    put("/proc/self/mountinfo",
        "31 22 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 " +
            top_group +
            " /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
            "33 22 0:29 / /cg/unified rw - cgroup2 cgroup2 rw\n");
    put("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:" + group + "\n0::/\n");
  }

  void limit_version_1(const std::string& group_folder, const std::string& quota) const {
    put(group_folder + "/cpu.cfs_quota_us", quota + "\n");
    put(group_folder + "/cpu.cfs_period_us", "100000\n");
  }

  std::optional<int> cores() const { return detail::cpu_quota(folder()); }

  std::optional<int> cores_for(const std::string& cpu_max) const {
    join_version_2("/");
    put("/cg/cpu.max", cpu_max);
    return cores();
  }
};

TEST_F(CpuQuota, IsRoundedUpToWholeCores) {
  EXPECT_EQ(cores_for("400000 100000\n"), 4);
  EXPECT_EQ(cores_for("150000 100000\n"), 2);
  EXPECT_EQ(cores_for("1000 100000\n"), 1);
  EXPECT_EQ(cores_for("150000 50000"), 3);
}

TEST_F(CpuQuota, IsNotSetByOddFiles) {
  for (const char* text :
       {"max 100000\n", "", "200000", "200000 0", "0 100000", "-5 -1", "2e5 100000", "200000 1x",
        "99999999999999999999 100000", "9223372036854775807 1", "\xff\xfe"}) {
    EXPECT_EQ(cores_for(text), std::nullopt) << text;
  }
}

TEST_F(CpuQuota, IsNotSetByMissingFiles) {
  EXPECT_EQ(cores(), std::nullopt);
  join_version_1("/a");
  put("/cg/cpu/a/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(cores(), std::nullopt);
  put("/cg/unified/cpu.max/a folder", "");
  EXPECT_EQ(cores(), std::nullopt);
}

TEST_F(CpuQuota, IsNotSetByOddListsOfMountsOrGroups) {
  for (const char* file : {"/proc/self/mountinfo", "/proc/self/cgroup"}) {
    for (const char* text : {"", "\n\n", "0:", "0::relative", "1 2 3 \\ \\9 - cgroup2"}) {
      ASSERT_EQ(cores_for("100000 100000"), 1);
      put(file, text);
      EXPECT_EQ(cores(), std::nullopt) << file << ": " << text;
    }
  }
}

TEST_F(CpuQuota, IsTheLeastOfAGroupAndItsAncestors) {
  join_version_2("/pod/a:b/job");
  put("/cg/pod/sibling/cpu.max", "100000 100000\n");
  put("/cg/pod/a:b/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(cores(), 8);
  put("/cg/pod/a:b/cpu.max", "max 100000\n");
  put("/cg/pod/cpu.max", "300000 100000\n");
  EXPECT_EQ(cores(), 3);
  put("/cg/cpu.max", "200000 100000\n");
  EXPECT_EQ(cores(), 2);
}

TEST_F(CpuQuota, ComesFromTheCpuControllerOfVersion1) {
  join_version_1("/pod/job");
  limit_version_1("/cg/cpuset", "100000");
  limit_version_1("/cg/cpu/other", "100000");
  limit_version_1("/cg/cpu/pod/job", "-1");
  EXPECT_EQ(cores(), std::nullopt);
  limit_version_1("/cg/cpu/pod", "250000");
  EXPECT_EQ(cores(), 3);
}

TEST_F(CpuQuota, FollowsAMountOfPartOfTheTree) {
  limit_version_1("/cg/cpu", "400000");
  limit_version_1("/cg/cpu/job", "200000");
  join_version_1("/docker/my box", "/docker/my\\040box");
  EXPECT_EQ(cores(), 4);
  join_version_1("/docker/box/job", "/docker/box");
  EXPECT_EQ(cores(), 2);
  join_version_1("/docker/box2", "/docker/box");
  EXPECT_EQ(cores(), std::nullopt);
}

TEST(DefaultThreadCount, KeepsToTheQuotaUnlessTheEnvironmentGivesACount) {
  using detail::default_thread_count;
  EXPECT_EQ(default_thread_count(64, nullptr, std::nullopt), 64);
  EXPECT_EQ(default_thread_count(64, nullptr, 4), 4);
  EXPECT_EQ(default_thread_count(2, nullptr, 4), 2);
  EXPECT_EQ(default_thread_count(2, "16", 4), 16);
  EXPECT_EQ(default_thread_count(64, "16,2", 4), 16);
  for (const char* ignored_by_openmp : {"", "0", "-2", "many"})
    EXPECT_EQ(default_thread_count(64, ignored_by_openmp, 4), 4);
}

TEST(DefaultThreadCount, IsOneThatCanBeSetAgain) {
  EXPECT_EQ(detail::default_thread_count(5000, "5000", 4), 1024);
  EXPECT_EQ(detail::default_thread_count(5000, nullptr, std::nullopt), 1024);
}

}  // namespace
}  // namespace reel::test
