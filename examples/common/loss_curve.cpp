#include "loss_curve.h"

#include <fmt/format.h>
#include <reel/ops/indexing.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace {

constexpr double kLeft = 60, kRight = 700, kTop = 40, kBottom = 350;

struct Point {
  double epoch, loss;
};

std::vector<Point> averaged(const LossCurve& curve) {
  const size_t count = curve.losses.size();
  const size_t window = (count + 299) / 300;
  std::vector<Point> points;
  for (size_t first = 0; first < count; first += window) {
    const size_t last = std::min(first + window, count);
    const double total =
        std::accumulate(curve.losses.data() + first, curve.losses.data() + last, 0.0);
    if (!std::isfinite(total)) continue;
    points.push_back({static_cast<double>(last) / static_cast<double>(curve.steps_per_epoch),
                      total / static_cast<double>(last - first)});
  }
  return points;
}

// 1, 2 or 5 times a power of ten, for at most 8 ticks.
double tick_step(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 8)));
  for (const double factor : {1, 2, 5}) {
    if (range / (factor * power) <= 8) return factor * power;
  }
  return 10 * power;
}

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     text);
}

}  // namespace

std::span<double> LossCurve::read() {
  if (unread.empty()) return {};
  for (const double loss : stack(unread).value().to_vector<double>()) losses.push_back(loss);
  return std::span(losses).last(std::exchange(unread, {}).size());
}

double LossCurve::last_epochs_mean() const {
  const int64_t steps = std::min<int64_t>(steps_per_epoch, std::ssize(losses));
  return std::accumulate(losses.end() - steps, losses.end(), 0.0) / static_cast<double>(steps);
}

std::string LossCurve::csv() const {
  std::string text = "step,epoch,loss\n";
  int64_t step = 0;
  for (const double loss : losses) {
    text += fmt::format("{},{},{:.6g}\n", step + 1, step / steps_per_epoch + 1, loss);
    ++step;
  }
  return text;
}

std::string LossCurve::svg() const {
  const std::vector<Point> points = averaged(*this);
  const double epochs = static_cast<double>(losses.size()) / static_cast<double>(steps_per_epoch);
  double highest = 1e-6;
  for (const Point& point : points) highest = std::max(highest, point.loss);
  const double loss_step = tick_step(highest);
  const int loss_ticks = static_cast<int>(std::ceil(highest / loss_step));
  const auto x_of = [&](double epoch) { return kLeft + (kRight - kLeft) * epoch / epochs; };
  const auto y_of = [&](double loss) {
    return kBottom - (kBottom - kTop) * loss / (loss_ticks * loss_step);
  };

  std::string text =
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"400\" viewBox=\"0 0 720 "
      "400\" "
      "font-family=\"sans-serif\" font-size=\"13\">\n"
      "<rect width=\"720\" height=\"400\" fill=\"white\"/>\n";
  text += label(kLeft, kTop - 18, "start", "Training loss");
  text += label((kLeft + kRight) / 2, kBottom + 40, "middle", "epoch");
  for (int tick = 0; tick <= loss_ticks; ++tick) {
    const double y = y_of(tick * loss_step);
    text += fmt::format("<path d=\"M{} {:.1f}H{}\" stroke=\"#ddd\"/>\n", kLeft, y, kRight);
    text += label(kLeft - 8, y + 4, "end", fmt::format("{:g}", tick * loss_step));
  }
  const double epoch_step = tick_step(epochs);
  for (int tick = 0; tick * epoch_step <= epochs; ++tick) {
    text += label(x_of(tick * epoch_step), kBottom + 20, "middle",
                  fmt::format("{:g}", tick * epoch_step));
  }
  text += R"(<polyline fill="none" stroke="#1f6feb" stroke-width="1.5" points=")";
  for (const Point& point : points)
    text += fmt::format("{:.1f},{:.1f} ", x_of(point.epoch), y_of(point.loss));
  return text + "\"/>\n</svg>\n";
}
