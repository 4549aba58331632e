#include <reel/autograd/internal/table_store.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/spread.h>
#include <reel/autograd/state.h>
#include <reel/base/internal/fail.h>

namespace reel::detail {

void TableStore::list(State& state, const std::string& name, const Variable& /*table*/) {
  state.add(name, shown());
}

TableStore& existing_store_of(const Variable& table) {
  return *find_annex(Access::impl(table))->store;
}

bool is_unfilled(const Variable& x) {
  return store_of(x) != nullptr && !is_remote(x) && is_stand_in(held_memory(x));
}

void require_local(const char* op, const Variable& x, const char* advice) {
  if (is_unfilled(x)) existing_store_of(x).shown();  // It throws, and says how to fill it.
  if (!is_remote(x)) return;
  fail("{}: {} is a distributed table, whose rows are on servers; {}", op, describe(x), advice);
}

void move_to_store(const Variable& table, std::shared_ptr<TableStore> store) {
  VariableImpl& impl = Access::impl(table);
  Annex& annex = annex_of(impl);
  // They answer for its shape, dtype and device, whose accessors so need no third case.
  SelectedRows no_rows(table.shape()[0], Tensor::empty({0}, DType::i64, Device::cpu()),
                       store->memory().slice(0, 0, 0).clone());
  if (impl.has_store) annex.store->settle_for_good();
  annex.store = std::move(store);
  impl.rows = std::move(no_rows);
  impl.value = {};
  impl.has_store = true;
}

void replace_value(const Variable& x, Tensor value) {
  VariableImpl& impl = Access::impl(x);
  Annex& annex = annex_of(impl);
  // A pass refuses a node that is not younger than its input.
  if (value.dtype() != x.dtype() || value.device() != x.device())
    impl.trace_id = ++tracer.last_trace_id;
  if (impl.has_store) {
    annex.store->settle_for_good();  // The optimizer's slots lag too, and they stay.
    impl.has_store = false;
    annex.store = nullptr;
    impl.rows = {};
  }
  impl.value = std::move(value);
  ++annex.moves;
}

}  // namespace reel::detail
