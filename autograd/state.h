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
  /// One that is undefined in a load becomes the file's, on the current device. So does a state
  /// dict's read-only copy, on its own.
  void add(const std::string& name, Tensor& tensor);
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

  /// Each item under its index or key. A load makes the items that only the file has, if they are
  /// values that can be made by default and copied. A vector of those also loses the ones past the
  /// file's last. An item that the file lacks is otherwise reported as missing, as are all of a
  /// vector's if the file has none.
  template <class Item>
    requires(Stateful<Item> || std::same_as<Item, Tensor> || std::same_as<Item, std::string>)
  void add(const std::string& name, std::vector<Item>& items) {
    add_part(name, [&] {
      const size_t length = std::semiregular<Item> ? length_in_file(items.size()) : items.size();
      for (size_t i = 0; i < length && i < items.size(); ++i) add(std::to_string(i), items[i]);
      if constexpr (std::semiregular<Item>) {
        if (length < items.size()) on_load([&items, length] { items.resize(length); });
        if (length > items.size()) add_more(items, length);
      }
    });
  }
  template <class Item>
  void add(const std::string& name, std::map<std::string, Item>& items) {
    add_part(name, [&] {
      for (auto& [key, item] : items) add(key, item);
      // Nothing says whether a new Variable would be a parameter.
      if constexpr (std::semiregular<Item> && !std::same_as<Item, Variable>) add_more(items);
    });
  }

  /// For state that not every file has, as in `if (state.holds("best", has_best_)) state.add(...)`.
  /// A save gets `is_needed` back, and a load learns whether the file has that name.
  bool holds(const std::string& name, bool is_needed) const {
    return is_loading() ? peek(path_of(name)).defined() : is_needed;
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

  /// Internal: saves `own`. A load returns the file's tensor, of any shape and dtype that `fits`.
  Tensor add_any(const std::string& name, const Tensor& own,
                 detail::FunctionRef<bool(const Tensor&)> fits);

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
  /// These find nothing until a load has read its file: its tensor of that name; the rest of each
  /// name that starts so and that the program lacks; and whether that name, or one nested in it, is
  /// there.
  virtual Tensor peek(const std::string& path) const = 0;
  virtual std::vector<std::string> extras_under(const std::string& prefix) const = 0;
  virtual bool has_any_under(const std::string& path) const = 0;

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Whether it is one tensor in the file.
  template <class Item>
  static constexpr bool kIsWhole = [] {
    if constexpr (Stateful<Item>) {
      return false;
    } else if constexpr (requires { typename Item::value_type; }) {
      return std::is_arithmetic_v<typename Item::value_type>;
    } else {
      return true;
    }
  }();

  std::string path_of(const std::string& name) const;
  template <class Wide>
  Wide offer_number(const std::string& name, Wide own, Wide min, Wide max);

  // The keys of the items that only the file has. Those of whole items may have dots.
  std::vector<std::string> extra_keys(bool are_whole) const;
  // Of the vector that is being listed. It is `own` in a save, and if the file has no item.
  size_t length_in_file(size_t own) const;

  template <class Item>
  void add_more(std::vector<Item>& items, size_t length) {
    const auto more = std::make_shared<std::vector<Item>>(length - items.size());
    add_whole("", [&] {
      for (size_t i = items.size(); i < length; ++i)
        add(std::to_string(i), (*more)[i - items.size()]);
      on_load([&items, more] { items.insert(items.end(), more->begin(), more->end()); });
    });
  }
  template <class Item>
  void add_more(std::map<std::string, Item>& items) {
    for (const std::string& key : extra_keys(kIsWhole<Item>)) {
      if (items.contains(key)) continue;
      const auto item = std::make_shared<Item>();
      add_whole(key, [&] {
        add("", *item);
        on_load([&items, key, item] { items.emplace(key, std::move(*item)); });
      });
    }
  }

  template <class Number>
  Number take(Number& number, Number value) {
    on_load([&number, value] { number = value; });
    return value;
  }

  std::string prefix_;
};

}  // namespace reel
