#pragma once

#include <span>
#include <vector>

#include <reel/autograd/internal/lagging_table.h>
#include <reel/optim/internal/job.h>
#include <reel/optim/internal/step_history.h>
#include <reel/optim/updater.h>

// `SparseUpdate::catch_up`. With decay or momentum, an exact step changes every row of a table. But
// under SGD and Momentum what it does to a row without a gradient is a linear map, the same for
// each element, so any run of such steps can be made up later in one pass over that row.
namespace reel::detail {

// These throw where missed steps have no closed form.
void require_rule_can_catch_up(const char* op, const Updater& updater, bool has_team);
void require_closed_form(const char* op, const Variable& param, const optim::Options& options);

/// Whether the rows that its gradient leaves out are to catch up later; else the step is exact.
/// Throws if the parameter has since been given a clip or regularizer that has no closed form.
bool can_defer(const char* op, const Job& job, const Updater& updater);

/// The steps of one optimizer that the rows of one table, and of its velocity, have missed.
class CatchUp final : private Arrears {
 public:
  explicit CatchUp(Variable table);
  CatchUp(const CatchUp&) = delete;
  CatchUp& operator=(const CatchUp&) = delete;
  ~CatchUp() override { finish(); }

  /// Before an update of listed rows, which it catches up. The update need not be made.
  void prepare(const Update& update);
  /// After it is made, and while its ids live: all other rows have missed it.
  void count_step();
  /// Leaves no row behind.
  void finish();

 private:
  using Time = StepHistory::Time;

  void settle_rows(std::span<const int64_t> ids) override;
  void settle_all() override;
  template <class ForEachRow>
  void advance(const ForEachRow& for_each_row) const;

  Variable table_;
  StepHistory history_;
  std::vector<Time> row_times_;  // Up to which each row has had its steps.
  Update latest_;
};

}  // namespace reel::detail
