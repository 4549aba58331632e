// A step in which the norms never leave the device: kernels write what follows from them into the
// list of updates that the next kernel reads.

#include <reel/backend/cuda/index_fault.h>
#include <reel/backend/cuda/staging.h>
#include <reel/optim/cuda/batch.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/cuda/sweep.h>

namespace reel::detail::gpu {
namespace {

// Those that go up with the list of updates.
enum StepTable { kFindings, kComplaints, kClipGroups, kClipMembers };

class StagedVerdict final : public Verdict {
 public:
  StagedVerdict(Device device, const Findings* findings)
      : copy_(Staged::download(device, findings, sizeof(Findings))) {}

  bool is_in() const override { return copy_.is_done(); }
  Findings wait() const override { return *static_cast<const Findings*>(copy_.wait()); }

 private:
  Staged copy_;
};

// So that the order of the parameters makes no difference to the bits, each term is rounded down to
// a multiple of 2^-62 of the largest, and added in two integer halves.
template <class Term>
__device__ double sum_in_any_order(const Team& team, int64_t count, const Term& term) {
  double largest = 0;
  team.share(count, [&](int64_t i) { largest = larger(largest, term(i)); });
  largest = team.reduce(largest, [](double a, double b) { return larger(a, b); });
  if (largest == 0 || !std::isfinite(largest)) return largest;
  const int shift = 62 - std::ilogb(largest);
  const auto whole = [&](int64_t i) { return static_cast<int64_t>(std::ldexp(term(i), shift)); };
  const auto high = static_cast<double>(team.sum(count, [&](int64_t i) { return whole(i) >> 32; }));
  const auto low =
      static_cast<double>(team.sum(count, [&](int64_t i) { return whole(i) & 0xFFFFFFFF; }));
  return std::ldexp(high * 0x1p32 + low, -shift);
}

void check_gradients(const Tensor& sums, Update* table, Findings* findings) {
  const auto* squares = input<Squares>(sums);
  for_each(sums.device(), sums.shape()[0], [=] __device__(int64_t i) {
    table[i].gradient_squares = squares[i].total();
    if (squares[i].is_finite()) return;
    atomicMin(&findings->bad_gradient, static_cast<int>(2 * i) + (squares[i].is_nan() ? 1 : 0));
  });
}

void apply_clips(const Tensor& sums, const NormClips& clips, const Batch& batch,
                 Findings* findings) {
  Update* table = batch.table();
  const auto* groups = batch.other_table<NormClips::Group>(kClipGroups);
  const auto* all_members = batch.other_table<int64_t>(kClipMembers);
  const auto* squares = input<Squares>(sums);
  for_each_team(sums.device(), std::ssize(clips.groups), sums.shape()[0],
                [=] __device__(int64_t index, Team team) {
                  const NormClips::Group group = groups[index];
                  const int64_t* members = all_members + group.first;
                  const auto sum_of = [&](double Squares::* part) {
                    return sum_in_any_order(team, group.count,
                                            [&](int64_t i) { return squares[members[i]].*part; });
                  };
                  const Squares total{sum_of(&Squares::small), sum_of(&Squares::medium),
                                      sum_of(&Squares::large)};
                  if (index == 0) {
                    if (team.rank == 0) findings->grad_norm = total.norm();
                    return;
                  }
                  team.share(group.count, [&](int64_t i) {
                    table[members[i]].stages.scales = scales_within(group.max_norm, total);
                  });
                });
}

void apply_rule_norms(const Tensor& sums, Update* table, Findings* findings) {
  const auto* squares = input<Squares>(sums);
  for_each(sums.device(), sums.shape()[0], [=] __device__(int64_t i) {
    table[i / 2].step.norms[i % 2] = squares[i].norm();
    if (squares[i].is_finite()) return;
    atomicMin(&findings->bad_norms, static_cast<int>(i / 2));
  });
}

// `complaints` points to the host's memory, which is not read here.
__device__ const std::string* complaint_for(const Findings& findings,
                                            const Complaints* const* complaints) {
  if (findings.bad_gradient != Findings::kNone) {
    const Complaints* own = complaints[findings.bad_gradient / 2];
    return findings.bad_gradient % 2 == 1 ? &own->nan_gradient : &own->infinite_gradient;
  }
  if (findings.bad_norms != Findings::kNone) return &complaints[findings.bad_norms]->bad_norms;
  if (findings.bad_update != Findings::kNone) return &complaints[findings.bad_update]->bad_update;
  return nullptr;
}

void conclude(const char* op, const Complaints* const* table, Findings* findings,
              const Tensor& is_wary) {
  IndexFault* fault = watch_for_fault(is_wary.device());
  int* flag = output<int>(is_wary);
  for_each(is_wary.device(), 1, [=] __device__(int64_t /*item*/) {
    const std::string* complaint = complaint_for(*findings, table);
    if (complaint != nullptr && atomicCAS(&fault->is_set, 0, IndexFault::kOfAStep) == 0)
      fault->step = {op, complaint};
    findings->is_dropped = fault->is_set;
    if (findings->is_dropped == 0) *flag |= findings->has_large_values;
  });
}

}  // namespace

std::shared_ptr<const Verdict> step_unattended(const char* op, std::span<const Update> updates,
                                               std::span<const Complaints* const> complaints,
                                               const NormClips* clips, const Tensor& is_wary) {
  const Findings none;
  const Batch batch(updates,
                    {std::as_bytes(std::span(&none, 1)), std::as_bytes(complaints),
                     clips != nullptr ? std::as_bytes(std::span(clips->groups)) : Batch::Bytes(),
                     clips != nullptr ? std::as_bytes(std::span(clips->members)) : Batch::Bytes()});
  auto* findings = batch.other_table<Findings>(kFindings);
  const Tensor sums = batch.measure_gradients();
  check_gradients(sums, batch.table(), findings);
  if (clips != nullptr) apply_clips(sums, *clips, batch, findings);
  const auto needs_norms = [](const Update& update) { return update.updater->facts().needs_norms; };
  if (std::ranges::any_of(updates, needs_norms))
    apply_rule_norms(batch.measure_norm_terms(), batch.table(), findings);
  batch.try_out(findings, input<int>(is_wary));
  conclude(op, batch.other_table<const Complaints*>(kComplaints), findings, is_wary);
  auto verdict = std::make_shared<StagedVerdict>(batch.device(), findings);
  batch.update(&findings->is_dropped);
  return verdict;
}

}  // namespace reel::detail::gpu
