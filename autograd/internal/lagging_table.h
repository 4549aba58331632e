#pragma once

#include <cstdint>
#include <mutex>
#include <span>

#include <reel/autograd/variable.h>
#include <reel/base/internal/mutex.h>

// How a table's rows can lag behind its optimizer without anybody seeing it.
//
// The table's tensor moves from its variable to the annex. So `Variable::value` leaves its fast
// path, as it does for sparse variables, and catches all rows up before it shows them; other
// variables pay nothing. Only lookups and the optimizer go around that. The tensor never moves
// back, so readers on several threads change nothing in the variable.
namespace reel::detail {

/// The steps that a table's rows have missed. Making them up is not a write: the table's version
/// rose with each step. What is made up for a reader is taken back at the next step, so that
/// rounding does not depend on who looked.
class Arrears {
 public:
  /// The ids are in range, and may repeat.
  virtual void settle_rows(std::span<const int64_t> ids) = 0;
  virtual void settle_all() = 0;
  /// Likewise, but it is never taken back.
  virtual void settle_for_good() = 0;

 protected:
  virtual ~Arrears() = default;
};

/// Any number of threads may read it at once. A row is written only while it is behind, when nobody
/// is reading it.
class LaggingTable {
 public:
  explicit LaggingTable(Tensor memory) : memory_(std::move(memory)) {}

  const Tensor& memory() const { return memory_; }
  const Tensor& caught_up();
  void catch_up_for_good();
  void catch_up_rows(std::span<const int64_t> ids);
  /// The arrears must be settled before they die. If another handle or view could see the rows that
  /// are behind, that happens at once.
  void fall_behind(Arrears& arrears);

 private:
  void settle(void (Arrears::*how)());

  const Tensor memory_;
  Mutex mutex_;
  Arrears* arrears_ = nullptr;
  // Undefined while rows are behind, so that a reference that was kept from `value()` throws.
  Tensor shown_;
};

/// Of a dense variable on the CPU. The first call moves its tensor, so no other thread may be using
/// it.
LaggingTable& lagging_table(const Variable& table);

inline bool may_lag(const Variable& x) { return Access::impl(x).may_lag; }

/// A dense variable's tensor as it lies, with any rows that are behind.
inline const Tensor& memory_of(const Variable& x) {
  return may_lag(x) ? lagging_table(x).memory() : x.value();
}

/// For an op that reads only the rows at these checked ids, of a table that may lag: a variable
/// with the table's memory and its place on the tape.
Variable caught_up_at(const Variable& table, const Tensor& ids);

/// Gives a dense variable other memory.
void replace_value(const Variable& x, Tensor value);

}  // namespace reel::detail
