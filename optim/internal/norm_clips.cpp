#include <reel/optim/internal/norm_clips.h>

#include <algorithm>
#include <cmath>

#include <reel/autograd/internal/annex.h>
#include <reel/backend/scratch.h>
#include <reel/base/internal/fail.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/internal/norm.h>

namespace reel::detail {
namespace {

struct Member {
  const optim::ClipByGlobalNorm* clip;
  size_t index;

  bool operator<(const Member& other) const {
    return clip != other.clip && clip->group < other.clip->group;
  }
};

Squares squares_of(std::span<const Member> group, std::span<const Squares> squares) {
  ScratchVector<Squares> terms;
  terms.reserve(group.size());
  for (const Member& member : group) terms.push_back(squares[member.index]);
  return sum_in_any_order(terms);
}

void require_one_limit(const char* op, std::span<const Member> group, std::span<const Job> jobs) {
  const Member& first = group.front();
  for (const Member& member : group) {
    if (member.clip->max_norm == first.clip->max_norm) continue;
    fail(
        "{}: {} and {} are clipped by one global norm, to {} and to {}; give those clips the same "
        "max_norm, or different groups",
        op, describe(*jobs[first.index].param), describe(*jobs[member.index].param),
        first.clip->max_norm, member.clip->max_norm);
  }
}

// Calls `body(members)` for each group of clips by a global norm.
template <class Body>
void for_each_global_group(const char* op, std::span<const Job> jobs, const Body& body) {
  ScratchVector<Member> members;
  members.reserve(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (const auto* clip = std::get_if<optim::ClipByGlobalNorm>(jobs[i].clip))
      members.push_back({clip, i});
  }
  if (!std::is_sorted(members.begin(), members.end())) std::sort(members.begin(), members.end());
  for (auto first = members.begin(); first != members.end();) {
    const std::span<const Member> group(first, std::upper_bound(first, members.end(), *first));
    require_one_limit(op, group, jobs);
    body(group);
    first += std::ssize(group);
  }
}

}  // namespace

NormClips::NormClips(const char* op, std::span<const Job> jobs) {
  for (int64_t i = 0; i < std::ssize(jobs); ++i) {
    if (jobs[i].needs_clip) members.push_back(i);
  }
  groups.push_back({0, std::ssize(members), INFINITY});
  for (int64_t i = 0; i < std::ssize(jobs); ++i) {
    if (const auto* clip = std::get_if<optim::ClipByNorm>(jobs[i].clip)) {
      groups.push_back({std::ssize(members), 1, clip->max_norm});
      members.push_back(i);
    }
  }
  for_each_global_group(op, jobs, [&](std::span<const Member> group) {
    groups.push_back({std::ssize(members), std::ssize(group), group.front().clip->max_norm});
    for (const Member& member : group) members.push_back(static_cast<int64_t>(member.index));
  });
}

double clip_by_norms(const char* op, std::span<const Job> jobs, std::span<Squares> squares,
                     std::span<Update> updates) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!jobs[i].needs_clip) squares[i] = {};
    if (const auto* clip = std::get_if<optim::ClipByNorm>(jobs[i].clip))
      updates[i].stages.scales = scales_within(clip->max_norm, squares[i]);
  }
  const Squares total = sum_in_any_order(squares);
  for_each_global_group(op, jobs, [&](std::span<const Member> group) {
    const Squares joint = group.size() == jobs.size() ? total : squares_of(group, squares);
    const std::array scales = scales_within(group.front().clip->max_norm, joint);
    for (const Member& member : group) updates[member.index].stages.scales = scales;
  });
  return total.norm();
}

}  // namespace reel::detail
