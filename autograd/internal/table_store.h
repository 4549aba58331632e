#pragma once

#include <memory>
#include <optional>
#include <string>

#include <reel/autograd/variable.h>

// A table's rows need not simply be in its variable: they may lag behind an optimizer, or live on
// servers, or be yet to come from a file. This is all that the rest of Reel knows of these.
//
// Such a table's tensor has moved to a store in its annex. So `Variable::value` leaves its fast
// path, as it does for sparse variables, and asks the store; other variables pay nothing. The
// tensor does not move back for a reader, so readers on several threads change nothing in the
// variable.
namespace reel {
class State;
}

namespace reel::detail {

/// A lookup, as one in a plain table. The gradient that this one gets reaches the real one.
struct Excerpt {
  Variable table;
  Tensor ids;
  std::optional<int64_t> padding_id;
  bool needs_sparse_grad = false;
};

class TableStore {
 public:
  explicit TableStore(Tensor memory) : memory_(std::move(memory)) {}
  virtual ~TableStore() = default;

  /// As it lies, where rows may be out of date or mere stand-ins.
  const Tensor& memory() const { return memory_; }
  /// What `Variable::value` gives.
  virtual const Tensor& shown() { return memory_; }
  /// For the arguments of a lookup, which it checks.
  virtual Excerpt excerpt(const char* op, const Variable& table, const Tensor& ids,
                          std::optional<int64_t> padding_id) = 0;
  /// Adds the table to a checkpoint.
  virtual void list(State& state, const std::string& name, const Variable& table);
  /// Before the table leaves it.
  virtual void settle_for_good() {}
  /// Whether this process lacks the rows.
  virtual bool is_remote() const { return false; }

 private:
  Tensor memory_;
};

/// Of a table that has one.
TableStore& existing_store_of(const Variable& table);

/// Null for a plain variable.
inline TableStore* store_of(const Variable& x) {
  return x.defined() && Access::impl(x).has_store ? &existing_store_of(x) : nullptr;
}

/// A dense variable's tensor as it lies, for its device, version or address.
inline const Tensor& held_memory(const Variable& x) {
  return Access::impl(x).has_store ? existing_store_of(x).memory() : x.value();
}

inline bool is_remote(const Variable& x) {
  return store_of(x) != nullptr && store_of(x)->is_remote();
}
/// Whether `nn::unfilled` left it out, and it has no value yet.
bool is_unfilled(const Variable& x);
/// Throws unless this process has its values.
void require_local(const char* op, const Variable& x, const char* advice);

// These two give a dense leaf other memory, so no other thread may be using it.
void move_to_store(const Variable& table, std::shared_ptr<TableStore> store);
/// It may have another dtype, device or layout. Optimizers see that by `Annex::moves`.
void replace_value(const Variable& x, Tensor value);

}  // namespace reel::detail
