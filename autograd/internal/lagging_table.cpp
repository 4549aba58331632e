#include <reel/autograd/internal/lagging_table.h>

#include <reel/autograd/internal/annex.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {

const Tensor& LaggingTable::caught_up() {
  const std::scoped_lock lock(mutex_);
  settle(&Arrears::settle_all);
  return shown_;
}

void LaggingTable::catch_up_for_good() {
  const std::scoped_lock lock(mutex_);
  settle(&Arrears::settle_for_good);
}

void LaggingTable::catch_up_rows(std::span<const int64_t> ids) {
  const std::scoped_lock lock(mutex_);
  if (arrears_ != nullptr) arrears_->settle_rows(ids);
}

void LaggingTable::fall_behind(Arrears& arrears) {
  const std::scoped_lock lock(mutex_);
  // Another optimizer's steps came first.
  if (arrears_ != &arrears) settle(&Arrears::settle_for_good);
  arrears_ = &arrears;
  shown_ = {};
  if (memory_.is_shared()) settle(&Arrears::settle_for_good);
}

void LaggingTable::settle(void (Arrears::*how)()) {
  if (arrears_ != nullptr) (arrears_->*how)();
  arrears_ = nullptr;
  if (!shown_.defined()) shown_ = memory_;
}

LaggingTable& lagging_table(const Variable& table) {
  VariableImpl& impl = Access::impl(table);
  std::unique_ptr<LaggingTable>& lagging = annex_of(impl).lagging_table;
  if (impl.may_lag) return *lagging;
  // They answer for its shape, dtype and device, whose accessors so need no third case.
  SelectedRows no_rows(table.shape()[0], Tensor::empty({0}, DType::i64, Device::cpu()),
                       impl.value.slice(0, 0, 0).clone());
  lagging = std::make_unique<LaggingTable>(impl.value);
  impl.rows = std::move(no_rows);
  impl.value = {};
  impl.may_lag = true;
  return *lagging;
}

Variable caught_up_at(const Variable& table, const Tensor& ids) {
  lagging_table(table).catch_up_rows(ids_of(ids.to(Device::cpu())));
  return Access::result(memory_of(table), Ref<Vertex>::share(&Access::vertex(table)));
}

void replace_value(const Variable& x, Tensor value) {
  VariableImpl& impl = Access::impl(x);
  if (may_lag(x)) {
    lagging_table(x).catch_up_for_good();  // The optimizer's slots lag too, and they stay.
    find_annex(impl)->lagging_table.reset();
    impl.rows = {};
    impl.may_lag = false;
  }
  impl.value = std::move(value);
}

}  // namespace reel::detail
