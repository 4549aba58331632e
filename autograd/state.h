#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/base/function_ref.h>
#include <reel/tensor/random.h>

namespace reel {

namespace detail {
class Crew;
struct Spread;
}  // namespace detail

class State;

/// Anything that lists what a checkpoint is to keep of it: `state.add("best", best_);` and so on.
template <class T>
concept Stateful = requires(T& object, State& state) { object.list_state(state); };

/// Takes that list. The one listing serves both saving and loading, and changes nothing: a load
/// writes to what was listed only after everything has been checked. Names nest, with dots.
class State {
 public:
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// These load into the memory that is there, so the file's shape and dtype must be the same.
  void add(const std::string& name, const Tensor& tensor);
  void add(const std::string& name, const Variable& variable);
  /// Those that are `persistable`, each under its name. "#" and a number tell apart those with the
  /// same name, or with none, by their order.
  void add(const std::string& name, const std::vector<Variable>& variables);

  /// Its seed, stream and position.
  void add(const std::string& name, Generator& generator);

  /// Returns what it is to become: the file's value in a load, and else its own. A file's integer
  /// must be within the bounds, and so must a real number unless it is NaN and they are left out.
  template <std::integral Integer>
  Integer add(const std::string& name, Integer& number,
              std::type_identity_t<Integer> min = std::numeric_limits<Integer>::min(),
              std::type_identity_t<Integer> max = std::numeric_limits<Integer>::max()) {
    using Wide = std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>;
    return take(number, static_cast<Integer>(offer_number<Wide>(name, number, min, max)));
  }
  template <std::floating_point Real>
  Real add(const std::string& name, Real& number, double min = -kInfinity, double max = kInfinity) {
    return take(number, static_cast<Real>(offer_number<double>(name, number, min, max)));
  }

  /// One that is not negative, and has room to go on counting.
  int64_t add_count(const std::string& name, int64_t& count) {
    return add(name, count, 0, int64_t{1} << 62);
  }

  /// These two take the length that the file has.
  void add(const std::string& name, std::string& text);
  template <Element T>
  void add(const std::string& name, std::vector<T>& values) {
    const Tensor own = Tensor::from(values, {static_cast<int64_t>(values.size())}, Device::cpu());
    const Tensor saved = offer(path_of(name), own, /*has_any_length=*/true);
    if (!saved.defined()) return;
    on_load([&values, loaded = saved.to_vector<T>()]() mutable { values.swap(loaded); });
  }

  /// What its `list_state` adds, under the name.
  template <Stateful Object>
  void add(const std::string& name, Object& object) {
    add_part(name, [&] { object.list_state(*this); });
  }

  /// Each item under its index or key. A load neither adds nor removes any.
  template <class Item>
    requires(Stateful<Item> || std::same_as<Item, Tensor>)
  void add(const std::string& name, std::vector<Item>& items) {
    add_part(name, [&] {
      for (size_t i = 0; i < items.size(); ++i) add(std::to_string(i), items[i]);
    });
  }
  template <class Item>
  void add(const std::string& name, std::map<std::string, Item>& items) {
    add_part(name, [&] {
      for (auto& [key, item] : items) add(key, item);
    });
  }

  /// Distinct names for what is kept about each of these variables: their own, where those tell
  /// them apart, and else the paths under which the checkpoint holds them. Failing that, their
  /// order does: "weight" and "weight#1", or "#0" and "#1".
  std::vector<std::string> names_for(const std::vector<Variable>& variables) const;

  /// True in a load and false in a save. Either may ask for the listing more than once.
  virtual bool is_loading() const = 0;

  /// Nests what `list` adds under the name.
  void add_part(const std::string& name, detail::FunctionRef<void()> list);
  /// Likewise for values that mean nothing apart: a load that is not strict takes all or none.
  void add_whole(const std::string& name, detail::FunctionRef<void()> list);

  /// Runs in a load, after what was added before it has been written. It must not throw.
  virtual void on_load(std::function<void()> action) = 0;

  /// Internal: these two are for dist/. A spread that is not there is one that a file might have.
  virtual void share_among(const std::shared_ptr<detail::Crew>& crew) = 0;
  void add_spread(const std::string& name, const detail::Spread& spread, bool is_there = true);

 protected:  // Internal.
  State() = default;
  virtual ~State() = default;

  /// Returns the file's tensor if this is a load and it fits.
  virtual Tensor offer(const std::string& path, const Tensor& own, bool has_any_length) = 0;
  virtual void offer_spread(const std::string& path, const detail::Spread& spread,
                            bool is_there) = 0;
  /// For one that it returned, and whose value is of no use.
  virtual void refuse(const std::string& path, const std::string& reason) = 0;
  virtual void keep_together(detail::FunctionRef<void()> list) = 0;
  /// Empty if there is none, or if that is not known yet.
  virtual std::string path_holding(const Tensor& tensor) const = 0;

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  std::string path_of(const std::string& name) const;
  template <class Wide>
  Wide offer_number(const std::string& name, Wide own, Wide min, Wide max);

  template <class Number>
  Number take(Number& number, Number value) {
    on_load([&number, value] { number = value; });
    return value;
  }

  std::string prefix_;
};

}  // namespace reel
