#include <reel/base/named.h>

#include <exception>

#include <reel/base/internal/fail.h>

namespace reel::detail {

Statement::~Statement() noexcept(false) {
  if (made_ != nullptr) made_->statement_ = nullptr;
  if (ended_ == nullptr || std::uncaught_exceptions() > 0) return;
  fail(
      "{0}: it has no name, so it ended with the statement that made it; keep it in a variable, as "
      "in `auto scope = {0}(...);`",
      ended_);
}

Named::Named(Statement& statement, const char* maker) noexcept
    : statement_(&statement), maker_(maker) {
  statement.made_ = this;
}

Named::~Named() {
  if (statement_ != nullptr) statement_->ended_ = maker_;
  leave_statement();
}

void Named::leave_statement() noexcept {
  if (statement_ != nullptr) statement_->made_ = nullptr;
  statement_ = nullptr;
}

}  // namespace reel::detail
