#include <reel/backend/internal/cpu_quota.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include <reel/backend/cpu/kernel_thread.h>

namespace reel::detail {
namespace {

enum class CgroupVersion { one, two };

struct CgroupMount {
  CgroupVersion version;
  std::filesystem::path top_group, folder;
};

constexpr int kNoQuota = INT_MAX;

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// The kernel writes a space in a mount's path as \040, and likewise a few other characters.
std::string without_octal_escapes(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    const auto code = std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

// A line reads: ID PARENT DEVICE TOP_GROUP FOLDER ... - TYPE SOURCE OPTIONS
std::vector<CgroupMount> cpu_mounts(const std::string& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream lines(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string skipped, top_group, folder, type, options;  // NOLINT(*-isolate-declaration)
    words >> skipped >> skipped >> skipped >> top_group >> folder;
    while (words >> skipped && skipped != "-") {
    }
    words >> type >> skipped >> options;
    if (type == "cgroup2" || (type == "cgroup" && lists_cpu(options))) {
      mounts.push_back({type == "cgroup" ? CgroupVersion::one : CgroupVersion::two,
                        without_octal_escapes(top_group), root + without_octal_escapes(folder)});
    }
  }
  return mounts;
}

// A line reads ID:CONTROLLERS:GROUP, and version 2 lists no controllers.
std::filesystem::path own_group(const std::string& root, CgroupVersion version) {
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::string controllers;
    std::string group;
    std::getline(std::getline(fields.ignore(INT_MAX, ':'), controllers, ':'), group);
    const bool matches =
        version == CgroupVersion::one ? lists_cpu(controllers) : controllers.empty();
    if (matches && !group.empty()) return group;
  }
  return {};
}

// 0 for a word that is no number, such as "max".
int64_t read_microseconds(std::istream& file) {
  std::string word;
  file >> word;
  int64_t value = 0;
  const char* end = word.data() + word.size();
  return std::from_chars(word.data(), end, value).ptr == end ? value : 0;
}

int cores_from(std::istream& quota_file, std::istream& period_file) {
  const int64_t quota = read_microseconds(quota_file);
  const int64_t period = read_microseconds(period_file);
  if (quota <= 0 || period <= 0) return kNoQuota;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, kNoQuota));
}

int quota_of_group(const std::filesystem::path& folder, CgroupVersion version) {
  if (version == CgroupVersion::two) {
    std::ifstream both(folder / "cpu.max");
    return cores_from(both, both);
  }
  std::ifstream quota(folder / "cpu.cfs_quota_us");
  std::ifstream period(folder / "cpu.cfs_period_us");
  return cores_from(quota, period);
}

int least_quota_down_to(const std::filesystem::path& group, const CgroupMount& mount) {
  const std::filesystem::path descent = group.lexically_relative(mount.top_group);
  if (descent.empty() || *descent.begin() == "..") return kNoQuota;  // It shows other groups.
  std::filesystem::path folder = mount.folder;
  int least = quota_of_group(folder, mount.version);
  for (const std::filesystem::path& child : descent)
    least = std::min(least, quota_of_group(folder /= child, mount.version));
  return least;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  int least = kNoQuota;
  for (const CgroupMount& mount : cpu_mounts(root))
    least = std::min(least, least_quota_down_to(own_group(root, mount.version), mount));
  return least == kNoQuota ? std::nullopt : std::optional(least);
}

int default_thread_count(int cores, const char* omp_num_threads, std::optional<int> quota) {
  const int64_t chosen = omp_num_threads == nullptr ? 0 : std::strtol(omp_num_threads, nullptr, 10);
  if (chosen > 0) return static_cast<int>(std::min<int64_t>(chosen, kMostCpuThreads));
  return std::min({cores, quota.value_or(kNoQuota), kMostCpuThreads});
}

}  // namespace reel::detail
