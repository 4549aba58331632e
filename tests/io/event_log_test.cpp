#include <reel/io/event_log.h>
#include <reel/io/internal/event_format.h>

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/with_files.h"

namespace reel::test {
namespace {

class EventLogs : public WithFiles {
 protected:
  // Each record's Event, from after its wall time.
  static std::vector<std::string> events_in(const std::string& path) {
    constexpr size_t kBefore = 12;
    constexpr size_t kTime = 9;
    constexpr size_t kAfter = 4;
    const std::string bytes = read(path);
    std::vector<std::string> events;
    size_t at = 0;
    for (uint64_t length = 0; at + kBefore <= bytes.size(); at += kBefore + length + kAfter) {
      std::memcpy(&length, &bytes[at], sizeof length);
      events.push_back(bytes.substr(at + kBefore + kTime, length - kTime));
    }
    EXPECT_EQ(at, bytes.size()) << "a record is cut off";
    return events;
  }

  static std::vector<std::string> golden_events(const std::string& name) {
    return events_in(source_folder() + "/tests/golden/" + name);
  }

  // The last entry of a scalar: its tag is followed by a field's number and an f32.
  static float last_scalar(const io::EventLog& log, const std::string& tag) {
    const std::string bytes = read(log.path());
    const size_t at = bytes.rfind(tag + '\x15');
    if (at == std::string::npos) throw Error("no scalar " + tag);
    float value = 0;
    std::memcpy(&value, &bytes[at + tag.size() + 1], sizeof value);
    return value;
  }

  // Of an image's PNG file: the size, depth and colour type, and then the rows, without filters.
  static std::pair<std::string, std::vector<int>> last_image(const io::EventLog& log,
                                                             size_t channels, size_t width) {
    const std::string event = events_in(log.path()).back();
    const size_t data = event.find("IDAT") + 4;
    std::vector<Bytef> rows(256);
    uLongf size = rows.size();
    EXPECT_EQ(uncompress(rows.data(), &size, reinterpret_cast<const Bytef*>(&event[data]),
                         event.size() - data),
              Z_OK);
    std::vector<int> levels;
    for (size_t i = 0; i < size; ++i) {
      const size_t place = i % (1 + channels * width);
      if (place == 0) {
        EXPECT_EQ(rows[i], 1) << "the filter";
        continue;
      }
      levels.push_back((rows[i] + (place > channels ? levels[levels.size() - channels] : 0)) % 256);
    }
    return {event.substr(event.find("IHDR") + 4, 10), levels};
  }
};

TEST_F(EventLogs, HoldWhatTensorBoardsOwnClassesWriteWhileTheyAreOpen) {
  const io::EventLog log(folder() + "/runs/first");
  log.scalar("loss", 0.1, 0);
  log.scalar("loss", -kInf, int64_t{1} << 40);
  log.scalar("loss", 3, 7);
  log.scalar("<b>é\"\n/x", 1e-3, -1);
  log.histogram("spread", tensor({-3, -1, 0, 0.25, 0.25, 1, 5, 1.5}, {2, 4}, DType::bf16), 1);
  log.histogram("same", ids({2, 2, 2, 2}), 1);
  log.histogram("sparse", column_rows(8, {1, 5, 1}, {1, -4, 2}), 1);
  log.histogram("broken", tensor({kNaN, 0, kInf, 8}), 1);
  EXPECT_EQ(events_in(log.path()), golden_events("events.bin"));
}

TEST_F(EventLogs, FrameARecordAsTensorBoardDoes) {
  // Only the first record's length and its checksum do not depend on the time.
  const std::string golden = read(source_folder() + "/tests/golden/events.bin");
  EXPECT_EQ(read(io::EventLog(folder()).path()).substr(0, 12), golden.substr(0, 12));
  EXPECT_TRUE(golden.starts_with(detail::event_format::first_record(1.5)));
}

TEST_F(EventLogs, TakeImagesOfBytesAndOfFloats) {
  using namespace std::string_literals;
  const io::EventLog log(folder());
  log.image("grey", tensor({-1, 0.5, 0.999, 7, kNaN, 0.2}, {2, 3}, DType::f64), 0);
  EXPECT_EQ(last_image(log, 1, 3),
            std::pair("\0\0\0\3\0\0\0\2\x08\0"s, std::vector{0, 128, 255, 255, 0, 51}));
  log.image("colour", strided_copy(iota({3, 1, 2}, DType::u8)), 0);
  EXPECT_EQ(last_image(log, 3, 2),
            std::pair("\0\0\0\2\0\0\0\1\x08\2"s, std::vector{0, 2, 4, 1, 3, 5}));
  log.image("alpha", iota({4, 1, 1}, DType::u8), 0);
  EXPECT_EQ(last_image(log, 4, 1), std::pair("\0\0\0\1\0\0\0\1\x08\6"s, std::vector{0, 1, 2, 3}));
}

TEST_F(EventLogs, OfOneFolderSortByAgeAndKeepEachOther) {
  const io::EventLog first(folder());
  first.scalar("loss", 2, 0);
  const io::EventLog second(folder());
  EXPECT_LT(first.path(), second.path());
  EXPECT_NE(second.path().find("/events.out.tfevents."), std::string::npos);
  EXPECT_EQ(last_scalar(first, "loss"), 2);
}

TEST_F(EventLogs, TakeExtremeAndEmptyHistograms) {
  const io::EventLog log(folder());
  log.histogram("wide", tensor({-1.7e308, 1.7e308}, DType::f64), 0);
  log.histogram("narrow", tensor({0, 5e-324}, DType::f64), 0);
  log.histogram("none", Tensor::zeros({0}), 0);
  log.histogram("lost", tensor({kNaN, kNaN}), 0);
  EXPECT_EQ(last_scalar(log, "lost/non_finite"), 2);
}

TEST_F(EventLogs, RefuseWhatTensorBoardWouldLose) {
  const io::EventLog log(folder());
  log.scalar("loss", 1, 0);
  const std::string before = read(log.path());
  EXPECT_ERROR(log.scalar("caf\xE9", 1, 0), "EventLog::scalar", "UTF-8");
  EXPECT_ERROR(log.scalar("", 1, 0), "not empty");
  EXPECT_ERROR(log.histogram("loss", iota({2}), 1), "\"loss\" has scalars already");
  EXPECT_ERROR(log.histogram("w", Variable(), 1), "\"w\"", "undefined");
  EXPECT_ERROR(log.image("x", iota({8, 8, 3}), 0), "[8, 8, 3]", "[channels, height, width]");
  EXPECT_ERROR(log.image("x", iota({0, 8}), 0), "[0, 8]");
  EXPECT_ERROR(log.image("x", iota({1, 1}).expand({10'000, 10'000}), 0), "67108864 pixels");
  EXPECT_ERROR(log.image("x", iota({2, 2}, DType::i64), 0), "i64", "u8");
  EXPECT_EQ(read(log.path()), before);
  EXPECT_ERROR(io::EventLog(write("a file")), "cannot make the folder");
  EXPECT_ERROR(io::EventLog(""), "cannot make the folder");
}

TEST_F(EventLogs, StayWholeWhenAWriteFails) {
  const io::EventLog log(folder());
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small{100, old.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed = fails_with([&] { log.scalar(std::string(99, 'x'), 1, 0); }, {"cannot write"});
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(failed);
  log.scalar("loss", 4, 0);
  EXPECT_EQ(events_in(log.path()).size(), 3);
}

TEST_F(EventLogs, AreSharedByThreads) {
  const io::EventLog log(folder());
  const auto fill = [log](const std::string& tag) {
    for (int step = 0; step < 100; ++step) log.scalar(tag, step, step);
  };
  std::thread other(fill, "a");
  fill("b");
  other.join();
  EXPECT_EQ(events_in(log.path()).size(), 1 + 2 * 101);
}

TEST_F(EventLogs, ShowTheSumOfAStepsGradients) {
  const io::EventLog log(folder());
  nn::Sequential model{nn::Linear(4, 1)};
  Variables params = model.parameters();
  params[1].set_stop_gradient(true);
  int64_t step = 10;
  std::vector<HookHandle> handles =
      io::log_gradients(log, model, [&] { return step; }, {.every = 5});
  ASSERT_EQ(handles.size(), 1);
  const auto pass = [&](const Values& input) { sum(model(tensor(input, {1, 4}))).backward(); };

  pass({3, 0, 0, 0});
  pass({0, -4, 0, 0});
  EXPECT_EQ(last_scalar(log, "gradient_norm/0.weight"), 5);
  EXPECT_EQ(last_scalar(log, "gradient_max_abs/0.weight"), 4);
  EXPECT_EQ(last_scalar(log, "gradient_zeros/0.weight"), 0.5);
  EXPECT_TRUE(near(params[0].grad(), {3, -4, 0, 0}));

  step = 11;
  pass({kInf, 0, 0, 0});
  EXPECT_EQ(last_scalar(log, "gradient_norm/0.weight"), 5);
  step = 15;
  pass({0, 0, 0, 0});
  EXPECT_TRUE(std::isnan(last_scalar(log, "gradient_norm/0.weight")));
  EXPECT_EQ(last_scalar(log, "gradients/0.weight/non_finite"), 1);
  EXPECT_TRUE(handles[0].remove());
}

TEST_F(EventLogs, SayWhyAGradientCannotBeLogged) {
  const io::EventLog log(folder());
  const auto zero = [] { return 0; };
  EXPECT_ERROR(io::log_gradient(log, "w", zero, {.every = 0}), "`every` is 0");
  EXPECT_ERROR(io::log_gradient(log, "w", nullptr), "empty");
  Variable w = param({1});
  w.register_reduce_hook([](Variable& leaf) { leaf.clear_grad(); });
  w.register_reduce_hook(io::log_gradient(log, "w", zero));
  EXPECT_ERROR(sum(w).backward(), "\"w\"", "StepInBackward");
}

}  // namespace
}  // namespace reel::test
