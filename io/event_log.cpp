#include <reel/io/event_log.h>

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <map>
#include <system_error>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/mutex.h>
#include <reel/base/internal/text.h>
#include <reel/hooks/statistics.h>
#include <reel/io/internal/event_format.h>
#include <reel/io/internal/png_writer.h>
#include <reel/io/internal/system_calls.h>

namespace reel::io {
namespace {

namespace event_format = detail::event_format;

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

event_format::Histogram bucketed(const Variable& x, const hooks::Summary& summary) {
  const auto count = static_cast<double>(summary.elements - summary.non_finite);
  event_format::Histogram histogram{summary.min, summary.max, count, summary.mean * count,
                                    summary.norm * summary.norm};
  const double half_range = summary.max / 2 - summary.min / 2;  // The whole may overflow.
  const int buckets = half_range > 0 ? 64 : 1;
  for (int bucket = 1; bucket <= buckets; ++bucket)
    histogram.upper_edges.push_back(std::lerp(summary.min, summary.max, 1.0 * bucket / buckets));
  histogram.counts.resize(buckets);
  const auto add = [&](double value, int64_t times) {
    if (!std::isfinite(value) || times == 0) return;
    const double place = buckets == 1 ? 0 : (value / 2 - summary.min / 2) / half_range * buckets;
    histogram.counts[std::min(static_cast<int>(place), buckets - 1)] += static_cast<double>(times);
  };

  const Tensor values = (x.is_dense() ? x.value() : x.selected_rows().merged().values())
                            .to(Device::cpu())
                            .to(detail::widened(x.dtype()))
                            .contiguous();
  detail::visit_real(values.dtype(), [&]<class T>() {
    for (const T value : std::span(values.data<T>(), values.numel())) add(value, 1);
  });
  add(0, summary.elements - values.numel());
  return histogram;
}

Tensor as_logged_pixels(const Variable& image) {
  constexpr int64_t kMostPixels = int64_t{1} << 26;
  Shape shape = image.shape();
  if (shape.rank() == 2) shape = {1, shape[0], shape[1]};
  if (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3 && shape[0] != 4) ||
      shape.numel() == 0 || shape[1] * shape[2] > kMostPixels) {
    detail::fail(
        "EventLog::image: the shape is {}; it must be [height, width], or [channels, height, "
        "width] with 1, 3 or 4 channels, and have 1 to {} pixels",
        image.shape(), kMostPixels);
  }
  if (image.dtype() == DType::u8) return image.to_dense().reshape(shape);
  if (!is_floating(image.dtype())) {
    detail::fail("EventLog::image: the dtype is {}; it must be u8, or a float type from 0 to 1",
                 image.dtype());
  }
  std::vector<float> levels = image.to_dense().to_vector<float>();
  for (float& level : levels) level = level * 255 + 0.5F;
  return Tensor::from(levels, shape, Device::cpu()).to(DType::u8);  // It saturates.
}

}  // namespace

class EventLog::File {
 public:
  explicit File(const std::string& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) detail::fail("EventLog: cannot make the folder '{}': {}", folder, error.message());
    do {  // TensorBoard reads a folder's files in the order of their names.
      path_ = std::filesystem::path(folder) /
              fmt::format("events.out.tfevents.{:017.6f}.reel", wall_time());
      descriptor_ = open(path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_APPEND | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ < 0) fail_to_write(errno);
    try {
      append(event_format::first_record(wall_time()));
    } catch (...) {
      close(descriptor_);
      unlink(path_.c_str());
      throw;
    }
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  const std::string& path() const { return path_; }

  // TensorBoard would stop reading at a tag that is not UTF-8, and drop entries of a second kind.
  void add(std::string_view kind, const std::string& tag, int64_t step,
           const std::string& summary) {
    const auto quoted_tag = [&] { return detail::json_string(detail::shortened(tag)); };
    const std::scoped_lock lock(mutex_);
    const auto known = series_.find(tag);
    const bool is_new = known == series_.end();
    if (is_new && (tag.empty() || !detail::is_utf8(tag))) {
      detail::fail("EventLog::{}: the tag is {}; it must be UTF-8, and not empty", kind,
                   quoted_tag());
    }
    if (!is_new && known->second.kind != kind) {
      detail::fail("EventLog::{}: the tag {} has {}s already; each kind needs a tag of its own",
                   kind, quoted_tag(), known->second.kind);
    }
    const double time = wall_time();
    const bool may_replace = is_new || step <= known->second.last_step;
    append((may_replace ? event_format::rewind_record(time, step) : "") +
           event_format::summary_record(time, step, summary));
    series_[tag] = {kind, step};
  }

 private:
  struct Series {
    std::string_view kind;
    int64_t last_step = 0;
  };

  // All or nothing, since a part of a record would hide the later ones.
  void append(std::string_view bytes) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t written =
          detail::write_some(descriptor_, bytes.data() + done, bytes.size() - done);
      if (written > 0) done += written;
      if (written >= 0 || errno == EINTR) continue;
      const int error = errno;
      const off_t start = lseek(descriptor_, 0, SEEK_END) - static_cast<off_t>(done);
      fail_to_write(ftruncate(descriptor_, start) == 0 ? error : errno);
    }
  }

  [[noreturn]] void fail_to_write(int error) const {
    detail::fail("EventLog: cannot write '{}': {}", path_, std::generic_category().message(error));
  }

  std::string path_;
  int descriptor_ = -1;
  detail::Mutex mutex_;
  std::map<std::string, Series> series_;
};

EventLog::EventLog(const std::string& folder) : file_(std::make_shared<File>(folder)) {}

EventLog::File& EventLog::file() const {
  if (file_ == nullptr) detail::fail("EventLog: it has been moved from; pass on a copy");
  return *file_;
}

const std::string& EventLog::path() const { return file().path(); }

void EventLog::scalar(const std::string& tag, double value, int64_t step) const {
  file().add("scalar", tag, step, event_format::scalar_summary(tag, value));
}

void EventLog::histogram(const std::string& tag, const Variable& values, int64_t step) const {
  if (!values.defined())
    detail::fail("EventLog::histogram: the values of {} are undefined", detail::json_string(tag));
  const hooks::Statistics statistics;
  statistics(values);
  const hooks::Summary summary = statistics.last();
  file().add("histogram", tag, step,
             event_format::histogram_summary(tag, bucketed(values, summary)));
  if (summary.non_finite > 0)
    scalar(tag + "/non_finite", static_cast<double>(summary.non_finite), step);
}

void EventLog::image(const std::string& tag, const Variable& pixels, int64_t step) const {
  if (!pixels.defined())
    detail::fail("EventLog::image: the pixels of {} are undefined", detail::json_string(tag));
  const Tensor bytes = as_logged_pixels(pixels);
  const Shape& shape = bytes.shape();
  file().add(
      "image", tag, step,
      event_format::image_summary(tag, shape[0], shape[1], shape[2], detail::encode_png(bytes)));
}

}  // namespace reel::io
