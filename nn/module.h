#pragma once

#include <atomic>
#include <concepts>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <reel/autograd/load_report.h>
#include <reel/autograd/state.h>
#include <reel/autograd/variable.h>

namespace reel::detail {
struct ModuleAccess;
class ModuleCopy;
}  // namespace reel::detail

namespace reel::nn {

/// A parameter or a buffer of a module.
struct NamedParameter {
  std::string name;  ///< Its path, as in PyTorch: "encoder.0.weight".
  Variable value;    ///< The module's own, and not a copy.
};

class Module;

/// A module in a tree.
struct NamedModule {
  std::string name;  ///< Its path, which is empty for the top.
  Module& module;    ///< Itself, and not a copy.
};

/// As `io::save_safetensors` takes and `io::load_safetensors` gives.
using StateDict = std::map<std::string, Tensor>;

/// For `Module::load_state_dict`.
struct StateDictOptions {
  /// False loads what fits and reports the rest, in place of throwing.
  bool strict = true;
};

/// A tree of named parameters and buffers. Derive from it, and add the parts as the members are
/// initialized: `nn::Linear& hidden = add_module("hidden", nn::Linear(784, 256));`. A parameter, or
/// a module with weights, that is a plain member instead is an Error. So is calling a layer with
/// weights that is not in the tree, unless its own `parameters` or `freeze` was called. Reel does
/// not see into a container of Variables, nor behind two pointers in a module that is not a Layer.
/// A layer without weights need not be added: it follows its holder's or caller's mode.
///
/// To replace a part, assign another of its type, as in `model.head = nn::Linear(512, 10)`, and
/// make the optimizer afterwards. Only `deep_copy` copies a module. An Error from inside a model
/// starts with the path of its layer, as in "blocks.17.mlp.up: linear: ...".
class Module : public detail::Holder {
 public:
  Module();
  /// References to its parts stay valid. Throws if a hook, a step or a `std::function` member has
  /// captured `other`. It cannot see other pointers, such as those in a large closure.
  Module(Module&& other) noexcept(false);
  ~Module() override;

  /// Its own and then each part's, in the order added. One that is tied appears once.
  std::vector<NamedParameter> named_parameters() const;
  std::vector<Variable> parameters() const;

  /// In the same order as `named_parameters`, and each once.
  std::vector<NamedParameter> named_buffers() const;
  std::vector<Variable> buffers() const;

  /// Itself, and then each part followed by that one's parts, in the order added.
  std::vector<NamedModule> named_modules();

  /// Makes the gradients of its own and its parts' parameters absent.
  void clear_grad();

  /// These two set the mode of it and all of its parts. The mode does not affect recording.
  void train(bool training = true);
  void eval() { train(false); }
  /// A module starts in training mode.
  bool is_training() const { return is_training_; }

  /// Stops each of its parameters from learning, or lets it again, as `set_stop_gradient` does.
  /// Running statistics follow the mode instead.
  void freeze(bool frozen = true);

  /// Moves its parameters, their gradients and its buffers, or if that fails none of them. They
  /// stay the same Variables, so ties, hooks and optimizers follow; views of them stay behind, and
  /// a graph that was recorded earlier is refused. Layers then take inputs from the CPU to their
  /// device.
  void to(Device device);
  /// Likewise converts those that are floats to a float dtype, keeping their layouts. Throws if a
  /// finite value is out of its range.
  void to(DType dtype);
  /// Likewise lays out its convolutions' filters, whose results then follow: each parameter that is
  /// named "weight" and has three to five axes, except a normalization's. `row_major` applies to
  /// all.
  void to(MemoryFormat format);
  /// Where it was made, or last moved to.
  Device device() const { return device_; }

  /// Read-only copies of its `persistable` parameters and buffers. A tied one is under each name.
  StateDict state_dict() const;
  /// Copies the values in, converting between float dtypes, after it has checked them all. A tied
  /// parameter needs just one of its names, and "num_batches_tracked" may be absent. The Error
  /// lists each name that is missing, extra, of another shape or out of its dtype's range, and tied
  /// ones that differ. Throws, strict or not, if no name matches.
  LoadReport load_state_dict(const StateDict& values, const StateDictOptions& options = {});

  /// Its parameters and buffers that are `persistable`, then its own state and its parts'. To add
  /// to that, override `list_own_state`.
  virtual void list_state(State& state) final;

 protected:
  /// A derived class's own assignment replaces a whole module. One through this base would replace
  /// its parameters and leave its `forward`.
  Module& operator=(Module&& other) noexcept(false);

  /// Override it to add what is neither a parameter nor a buffer to checkpoints. `state_dict`
  /// leaves that out.
  virtual void list_own_state(State& /*state*/) {}
  /// Makes one as `parameter` does. A name is not empty, has no dot, and is unique among this
  /// module's parameters, buffers and parts.
  Variable add_parameter(const std::string& name, Tensor initial);
  /// Adds an existing parameter, which ties the two together.
  Variable add_parameter(const std::string& name, Variable tied);
  /// A copy of `initial` that is not trained, such as a running mean. Write to it by
  /// `in_place::copy` under NoGrad: `=` on the member is an Error.
  Variable add_buffer(const std::string& name, const Tensor& initial, bool persistable = true);

  /// Moves a part in, and renames its parameters after their new paths.
  template <std::derived_from<Module> Part>
  Part& add_module(const std::string& name, Part part) {
    return static_cast<Part&>(adopt(name, make_part<Part>(std::move(part))));
  }
  /// Makes it as `Part(arguments...)` where it is to stay, so that it may point to itself.
  template <std::derived_from<Module> Part, class... Arguments>
  Part& add_module(const std::string& name, Arguments&&... arguments) {
    return static_cast<Part&>(adopt(name, make_part<Part>(std::forward<Arguments>(arguments)...)));
  }

  /// Internal: throws outside `deep_copy`. As it is not for a const one, containers move modules.
  Module(Module& other);
  /// Internal: a part that remembers how to copy itself.
  template <class Part, class... Arguments>
  static std::unique_ptr<Part> make_part(Arguments&&... arguments) {
    auto part = std::make_unique<Part>(std::forward<Arguments>(arguments)...);
    if constexpr (std::is_constructible_v<Part, Part&>) {
      static_cast<Module&>(*part).copy_ = [](Module& self) -> std::unique_ptr<Module> {
        return make_part<Part>(static_cast<Part&>(self));
      };
    }
    return part;
  }
  /// Internal: these three.
  void replace_part(const Module& old, std::unique_ptr<Module> part);
  void remove_part(const Module& part);
  void require_fresh_name(const char* op, const std::string& name) const;
  /// Internal: runs a call of this module. An Error from it gets the module's path.
  void run_as_part(detail::FunctionRef<void()> run) const;
  /// Internal: runs a hook, which may call any module.
  static void run_outside_any(detail::FunctionRef<void()> run);

 private:
  friend detail::ModuleAccess;
  friend detail::ModuleCopy;
  using List = std::vector<NamedParameter> Module::*;

  void take_contents(Module& other);
  Variable hold(std::vector<NamedParameter>& list, const std::string& name, Variable value);
  Module& adopt(const std::string& name, std::unique_ptr<Module> part);
  void welcome(const Module& part) const;
  const Module& root() const;
  std::string path() const;
  std::string own_name_of(const Variable& variable) const final;
  void keep_new_parameter(const Variable& param) final;
  const NamedParameter* any_variable() const;
  std::vector<Module*> loose_members() const;
  void require_not_moved_from() const;
  void require_whole() const;
  void look_after() const;
  void mark_what_members_point_to() const;
  void require_looked_after(const Module* caller) const;
  void set_mode(bool training) const;
  std::vector<NamedParameter> variables() const;
  void find_filters(std::vector<Variable>& found) const;
  void note_device(Device device);
  void collect_modules(const std::string& own_path, std::vector<NamedModule>& found);
  void collect(List list, const std::string& prefix, std::vector<NamedParameter>& found) const;
  std::vector<NamedParameter> distinct(List list) const;
  std::vector<NamedParameter> persistable() const;
  friend std::string to_string(const Module& module);
  void summarize(const std::string& indent, std::string& text) const;

  std::vector<NamedParameter> parameters_, buffers_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> parts_;
  std::vector<Variable> made_as_members_;  // By `parameter`, and perhaps never added.
  Module* parent_ = nullptr;
  std::unique_ptr<Module> (*copy_)(Module& self) = nullptr;  // Of a part whose type allows it.
  std::shared_ptr<const Module*> self_;                      // For its parameters to find it by.
  bool is_moved_from_ = false;
  mutable bool is_training_ = true;
  bool has_own_mode_ = false;  // Without one, it follows a module that calls it.
  // Whether the program has listed, saved or frozen it, and so knows that it is a tree of its own.
  mutable std::atomic<bool> is_looked_after_ = false;
  Device device_ = current_device();  // The last member: a derived class's follow it.
};

/// One line for each part, with the shapes of its parameters and buffers, and then their count.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace reel::nn

namespace reel::detail {

/// While it lives, this thread may copy that module, once.
class ModuleCopy {
 public:
  ModuleCopy(const nn::Module& original, const std::type_info& type);
  ~ModuleCopy();
  /// Points the members of the copy and of its parts away from the original.
  void finish(nn::Module& copy);

 private:
  friend nn::Module;
  struct Progress;
  std::unique_ptr<Progress> progress_;
};

}  // namespace reel::detail

namespace reel::nn {

/// A module with the same structure, names, values, ties and mode, and its own parameters, buffers
/// and parts; they have no gradients and no gradient hooks. Pointers and references to its modules
/// and to their Variables lead to the copy's, in members, in a `std::vector` and in a small
/// closure. A Variable in any container is copied with its values. Anything else is copied as C++
/// copies it, so a plain Tensor shares its elements, and a pointer in a map or a list stays as it
/// is. Throws for a forward hook, a large closure, a result with a graph, or a part to which it
/// finds no such pointer.
template <std::derived_from<Module> Model>
  requires std::is_constructible_v<Model, Model&>
Model deep_copy(const Model& model) {
  detail::ModuleCopy copying(model, typeid(Model));
  Model copy(const_cast<Model&>(model));
  copying.finish(copy);
  return copy;
}

}  // namespace reel::nn
