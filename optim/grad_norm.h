#pragma once

#include <memory>
#include <optional>

namespace reel {
namespace detail {
class Verdict;
}

namespace optim {

/// A `std::optional<double>` whose number may still be on a GPU. Reading it waits for that step.
class GradNorm {
 public:
  GradNorm() = default;
  explicit GradNorm(std::optional<double> known) : known_(known) {}
  /// Internal.
  explicit GradNorm(std::shared_ptr<const detail::Verdict> pending)
      : pending_(std::move(pending)) {}

  /// Whether the step took a norm. These two never wait.
  bool has_value() const { return known_ || pending_; }
  explicit operator bool() const { return has_value(); }
  /// Empty if the step took no norm.
  operator std::optional<double>() const;
  /// These two throw if the step took no norm.
  double value() const;
  double operator*() const { return value(); }
  /// `otherwise` if the step took no norm.
  double value_or(double otherwise) const { return has_value() ? value() : otherwise; }

  bool operator==(const std::optional<double>& other) const {
    return operator std::optional<double>() == other;
  }
  bool operator==(const GradNorm& other) const {
    return *this == other.operator std::optional<double>();
  }

 private:
  std::optional<double> known_;
  std::shared_ptr<const detail::Verdict> pending_;
};

}  // namespace optim
}  // namespace reel
