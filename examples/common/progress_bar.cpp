#include "progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

bool can_redraw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

ProgressBar::ProgressBar(std::string title, int64_t total, int64_t done_before, const char* unit)
    : title_(std::move(title)),
      unit_(unit),
      total_(total),
      done_before_(done_before),
      is_terminal_(can_redraw()) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_) std::fputs("\r\033[K", stdout);
}

double ProgressBar::samples_per_second() const {
  return static_cast<double>(done_) /
         std::chrono::duration<double>(Clock::now() - started_).count();
}

std::string ProgressBar::figures() const {
  const double loss = loss_sum_.read() / static_cast<double>(done_);  // The rate counts this wait.
  const double rate = samples_per_second();
  return fmt::format("  loss {:.4f}  {:.{}f} {}/s", loss, rate, rate < 100 ? 1 : 0, unit_);
}

void ProgressBar::advance(int64_t samples, const reel::Variable& loss) {
  done_ += samples;
  loss_sum_.add(loss, static_cast<double>(samples));
  if (!is_terminal_ || Clock::now() - drawn_ < std::chrono::milliseconds(50)) return;
  constexpr int64_t kWidth = 24;
  const std::string filled(static_cast<size_t>((done_before_ + done_) * kWidth / total_), '#');
  fmt::print("\r{}  [{:.<{}}]{}\033[K", title_, filled, kWidth, figures());
  std::fflush(stdout);
  drawn_ = Clock::now();
}
