#pragma once

#include <algorithm>
#include <cstring>
#include <set>

#include <reel/base/internal/fail.h>
#include <reel/io/checkpoint.h>
#include <reel/io/internal/shared_checkpoint.h>
#include <reel/tensor/internal/digest.h>

// What a checkpoint hands to each `list_state`.
namespace reel::detail {

[[noreturn]] inline void fail_twice(const std::string& path) {
  fail("Checkpoint: two things are named '{}'; give one of them another key or name", path);
}

// The first path, in sorted order, under which each tensor is held.
class Paths {
 public:
  explicit Paths(NamedTensors tensors = {}) : tensors_(std::move(tensors)) {
    for (const auto& [path, tensor] : tensors_) {
      if (const auto identity = identity_of(tensor)) paths_.emplace(*identity, path);
    }
  }

  bool has(const std::string& path) const { return tensors_.contains(path); }

  std::string find(const Tensor& tensor) const {
    const auto identity = identity_of(tensor);
    const auto found = identity ? paths_.find(*identity) : paths_.end();
    return found == paths_.end() ? "" : found->second;
  }

 private:
  NamedTensors tensors_;  // They keep their addresses from being used again.
  std::map<TensorIdentity, std::string> paths_;
};

// Collects the program's tensors. Both a save and a load start with that, to learn their Paths.
class Collector final : public State {
 public:
  Collector(bool is_loading, Paths paths) : is_loading_(is_loading), paths_(std::move(paths)) {}

  const NamedTensors& tensors() const { return tensors_; }
  bool is_loading() const override { return is_loading_; }
  void on_load(std::function<void()> /*action*/) override {}

  /// Runs a listing. Its error also goes to any other processes that it has learnt of.
  void collect(FunctionRef<void()> list) {
    try {
      list();
    } catch (...) {
      if (crew_) crew_->guard([] { throw; });
      throw;
    }
  }

  const Spreads& spreads() const { return spreads_; }
  /// Null unless something that it holds belongs to several processes.
  Crew* crew() const { return crew_.get(); }
  void share_among(const std::shared_ptr<Crew>& crew) override {
    if (!crew_) crew_ = crew;
    if (crew->size() == crew_->size() && crew->rank() == crew_->rank()) return;
    fail(
        "Checkpoint: this process is rank {} of {} for one thing in it, and {} of {} for another; "
        "they must be the same",
        crew_->rank(), crew_->size(), crew->rank(), crew->size());
  }

 private:
  Tensor offer(const std::string& path, const Tensor& own, bool /*has_any_length*/) override {
    if (!tensors_.emplace(path, own).second) fail_twice(path);
    return {};
  }
  void offer_spread(const std::string& path, const Spread& spread, bool is_there) override {
    spreads_.emplace(path, spread);
    if (is_there) offer(path, spread.stand_in, /*has_any_length=*/false);
  }
  void refuse(const std::string& /*path*/, const std::string& /*reason*/) override {}
  void keep_together(FunctionRef<void()> list) override { list(); }
  std::string path_holding(const Tensor& tensor) const override { return paths_.find(tensor); }
  Tensor peek(const std::string& /*path*/) const override { return {}; }
  std::vector<std::string> extras_under(const std::string& /*prefix*/) const override { return {}; }
  bool has_any_under(const std::string& /*path*/) const override { return false; }

  bool is_loading_;
  Paths paths_;
  NamedTensors tensors_;
  Spreads spreads_;
  std::shared_ptr<Crew> crew_;
};

// Compares the program's state with a file's, and collects the writes that would load it.
class Loader final : public State {
 public:
  Loader(NamedTensors file, Paths paths) : file_(std::move(file)), paths_(std::move(paths)) {}

  bool is_loading() const override { return true; }
  void on_load(std::function<void()> action) override { writes_.push_back(std::move(action)); }
  void share_among(const std::shared_ptr<Crew>& /*crew*/) override {}

  io::LoadReport finish_report() {
    for (const auto& [name, tensor] : file_) {
      if (!offered_.contains(name)) report_.extra.push_back(name);
    }
    return std::move(report_);
  }

  /// Returns the spreads that are yet to be written.
  const Spreads& write() {
    for (const auto& action : writes_) action();
    return spreads_;
  }

 private:
  struct Source {
    std::string path;
    Tensor own, saved;  // The first keeps its address from being used again.
  };

  Tensor offer(const std::string& path, const Tensor& own, bool has_any_length) override {
    if (!offered_.insert(path).second) fail_twice(path);
    const auto found = file_.find(path);
    if (found == file_.end()) {
      compare_with_digest(path, own);
      return {};
    }
    const Tensor& saved = found->second;
    fitting_.push_back(path);
    const std::string reason = misfit(path, own, saved, has_any_length);
    if (reason.empty()) return saved;
    refuse(path, reason);
    return {};
  }

  // For one that the file lacks, perhaps because it was frozen.
  void compare_with_digest(const std::string& path, const Tensor& own) {
    const Tensor digest = peek(kFrozenPrefix + path);
    if (!digest.defined()) return report_.missing.push_back(path);
    offered_.insert(kFrozenPrefix + path);
    if (digest.numel() == 1 && !is_stand_in(own) && digest.item() == digest_of(own)) return;
    report_.misfits.push_back(
        {path,
         "was frozen, so the file lacks it, and it has other values here than it had then; before "
         "the load, give the model the same weights in the same dtype"});
  }

  void offer_spread(const std::string& path, const Spread& spread, bool is_there) override {
    if (!is_there) return;
    Tensor own = spread.stand_in;
    const auto found = file_.find(path);
    if (spread.takes_any_height && found != file_.end()) {
      const int64_t height = std::max<int64_t>(1, rows_in(found->second.shape()));
      own = stand_in(shape_of_rows(own.shape(), height), own.dtype());
    }
    if (offer(path, own, /*has_any_length=*/false).defined())
      on_load([this, path, spread] { spreads_.emplace(path, spread); });
  }

  std::string misfit(const std::string& path, const Tensor& own, const Tensor& saved,
                     bool has_any_length) {
    const bool has_shape = has_any_length ? saved.rank() == 1 : saved.shape() == own.shape();
    if (!has_shape || saved.dtype() != own.dtype()) {
      return fmt::format("is {} {} in the file and {} {} here", saved.dtype(), saved.shape(),
                         own.dtype(), own.shape());
    }
    const std::optional<TensorIdentity> identity = identity_of(own);
    if (!identity) return "";
    const Source& first = sources_.emplace(*identity, Source{path, own, saved}).first->second;
    const bool agrees =
        first.saved.raw_data() == saved.raw_data() ||
        (!is_stand_in(first.saved) && !is_stand_in(saved) &&
         std::memcmp(first.saved.raw_data(), saved.raw_data(), bytes_of(saved)) == 0);
    return agrees
               ? ""
               : fmt::format("is tied to '{}' here, and differs from it in the file", first.path);
  }

  // It is the one that was offered last.
  void refuse(const std::string& path, const std::string& reason) override {
    fitting_.pop_back();
    report_.misfits.push_back({path, reason});
  }

  void keep_together(FunctionRef<void()> list) override {
    const size_t writes = writes_.size();
    const size_t fitting = fitting_.size();
    const size_t missing = report_.missing.size();
    const size_t misfits = report_.misfits.size();
    list();
    if (report_.missing.size() == missing && report_.misfits.size() == misfits) return;
    const std::string cause =
        report_.missing.size() > missing ? report_.missing[missing] : report_.misfits[misfits].name;
    for (size_t i = fitting; i < fitting_.size(); ++i) {
      report_.misfits.push_back({fitting_[i], fmt::format("is of no use without '{}'", cause)});
    }
    fitting_.resize(fitting);
    writes_.resize(writes);
  }

  std::string path_holding(const Tensor& tensor) const override { return paths_.find(tensor); }

  Tensor peek(const std::string& path) const override {
    const auto found = file_.find(path);
    return found == file_.end() ? Tensor() : found->second;
  }

  std::vector<std::string> extras_under(const std::string& prefix) const override {
    std::vector<std::string> rests;
    for (auto next = file_.lower_bound(prefix); starts_with(next, prefix); ++next) {
      if (!paths_.has(next->first)) rests.push_back(next->first.substr(prefix.size()));
    }
    return rests;
  }

  bool has_any_under(const std::string& path) const override {
    return file_.contains(path) || starts_with(file_.lower_bound(path + '.'), path + '.');
  }

  bool starts_with(NamedTensors::const_iterator entry, const std::string& prefix) const {
    return entry != file_.end() && entry->first.starts_with(prefix);
  }

  NamedTensors file_;
  Paths paths_;
  std::set<std::string> offered_;
  std::vector<std::string> fitting_;
  std::map<TensorIdentity, Source> sources_;
  std::vector<std::function<void()>> writes_;
  io::LoadReport report_;
  Spreads spreads_;
};

}  // namespace reel::detail
