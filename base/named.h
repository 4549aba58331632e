#pragma once

// An object that works by being alive does nothing as the temporary in `NoGrad();`. A constructor
// can tell: its default argument lives to the end of the statement, so it outlives such a
// temporary, and is outlived by an object with a name.
namespace reel::detail {

class Named;

/// The last parameter of whatever makes a scope object: `Statement&& statement = {}`.
class Statement {
 public:
  Statement() = default;
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  /// Throws if the object has ended already.
  ~Statement() noexcept(false);

 private:
  friend Named;

  Named* made_ = nullptr;
  const char* ended_ = nullptr;
};

/// A member of the scope object. `maker` is what users write to make one, such as "NoGrad".
class Named {
 public:
  Named(Statement& statement, const char* maker) noexcept;
  /// A temporary that is moved from has handed its work on.
  Named(Named&& other) noexcept { other.leave_statement(); }
  Named& operator=(Named&& other) noexcept { return other.leave_statement(), *this; }
  ~Named();

 private:
  friend Statement;

  void leave_statement() noexcept;

  Statement* statement_ = nullptr;
  const char* maker_ = nullptr;
};

}  // namespace reel::detail
