#include "samples.h"

#include <fmt/format.h>
#include <reel/base/error.h>
#include <reel/tensor/random.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>

namespace {

using namespace reel;

constexpr int64_t kHistory = 20, kMostGenres = 16;

struct Event {
  double sign() const { return is_liked ? 1 : -1; }

  Rating rating;  // Its stars are standardized.
  bool is_liked, is_held_out;
};

// A mean that starts from a few zeros, so that one rating does not make an item the best.
struct DampedMean {
  void add(double value) {
    sum += value;
    ++count;
  }
  double read() const { return sum / (count + 5); }

  double sum = 0, count = 0;
};

struct Record {
  void add(const Event& event) {
    stars.add(event.rating.stars);
    likes.add(event.sign());
  }
  void append_to(std::vector<double>& numbers) const {
    numbers.insert(numbers.end(), {stars.read(), likes.read(), std::log1p(stars.count) / 4});
  }

  DampedMean stars, likes;
};

struct User {
  void add(const Event& event) {
    record.add(event);
    (event.is_liked ? liked : disliked).push_back(event.rating.item);
    mood += (event.rating.stars - mood) / 5;
    last_time = event.rating.time;
  }
  double pause_before(const Rating& next) const {
    return last_time ? std::log1p(next.time - *last_time) / 10 : 2;  // 2 is 15 years in seconds.
  }

  Record record;
  std::vector<int32_t> liked, disliked;
  double mood = 0;
  std::optional<double> last_time;
};

// One part of the samples, as it grows.
struct Part {
  void add_bag(std::span<const int32_t> bag, int64_t length) {
    const int64_t kept = std::min<int64_t>(length, std::ssize(bag));
    ids.insert(ids.end(), bag.end() - kept, bag.end());
    ids.insert(ids.end(), length - kept, 0);
  }

  io::Batch finish(const char* name, double liked) const {
    if (likes == 0 || likes == count) {
      throw Error(fmt::format(
          "{} of the {} {} ratings are at least {}, but some must be and some not; give more "
          "ratings or another --liked",
          likes, count, name, liked));
    }
    return {Tensor::from(ids, {count, std::ssize(ids) / count}),
            Tensor::from(numbers, {count, Samples::kNumbers + 1}).to(DType::f32)};
  }

  std::vector<int32_t> ids;
  std::vector<double> numbers;
  int64_t count = 0, likes = 0;
};

void standardize(std::vector<Event>& events) {
  const auto training_mean = [&](int power) {
    double sum = 0;
    double count = 0;
    for (const Event& event : events) {
      if (event.is_held_out) continue;
      sum += std::pow(event.rating.stars, power);
      ++count;
    }
    return sum / count;
  };
  const double mean = training_mean(1);
  for (Event& event : events) event.rating.stars -= mean;
  const double deviation = std::sqrt(training_mean(2));
  for (Event& event : events) event.rating.stars /= deviation;
}

// Ratings of the same time are shuffled, since a file may be sorted by the rating itself.
std::vector<Event> in_order_of_time(const std::vector<Rating>& ratings, double liked) {
  const auto shuffled = Generator(0).randperm(std::ssize(ratings)).to_vector<int64_t>();
  std::vector<size_t> places(ratings.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {},
                    [&](size_t place) { return std::pair(ratings[shuffled[place]].time, place); });
  std::vector<Event> events;
  events.reserve(ratings.size());
  for (const size_t place : places) {
    const Rating& rating = ratings[shuffled[place]];
    events.push_back({rating, rating.stars >= liked, place % 10 == 9});
  }
  standardize(events);
  return events;
}

// By alternating least squares.
std::vector<float> score_by_biases(const Ratings& ratings, const std::vector<Event>& events) {
  std::vector<DampedMean> users(ratings.users + 1);
  std::vector<DampedMean> items(ratings.items + 1);
  for (int round = 0; round < 10; ++round) {
    std::ranges::fill(items, DampedMean());
    for (const Event& event : events) {
      if (!event.is_held_out)
        items[event.rating.item].add(event.sign() - users[event.rating.user].read());
    }
    std::ranges::fill(users, DampedMean());
    for (const Event& event : events) {
      if (!event.is_held_out)
        users[event.rating.user].add(event.sign() - items[event.rating.item].read());
    }
  }
  std::vector<float> scores;
  for (const auto& [rating, is_liked, is_held_out] : events) {
    if (is_held_out)
      scores.push_back(static_cast<float>(users[rating.user].read() + items[rating.item].read()));
  }
  return scores;
}

}  // namespace

Samples::Samples(const Ratings& ratings, double liked) {
  int64_t genres = 1;
  for (const auto& list : ratings.genres_of)
    genres = std::clamp<int64_t>(std::ssize(list), genres, kMostGenres);
  fields = {{{"user", ratings.users + 1, 1},
             {"item", ratings.items + 1, 1},
             {"genres", ratings.genres + 1, genres},
             {"liked", ratings.items + 1, kHistory},
             {"disliked", ratings.items + 1, kHistory}}};

  const std::vector<Event> events = in_order_of_time(ratings.all, liked);
  std::vector<User> users(ratings.users + 1);
  std::vector<Record> items(ratings.items + 1);
  Part seen;
  Part unseen;
  for (const Event& event : events) {
    const Rating& rating = event.rating;
    User& user = users[rating.user];
    Part& part = event.is_held_out ? unseen : seen;
    part.ids.insert(part.ids.end(), {rating.user, rating.item});
    part.add_bag(ratings.genres_of[rating.item], genres);
    part.add_bag(user.liked, kHistory);
    part.add_bag(user.disliked, kHistory);
    user.record.append_to(part.numbers);
    items[rating.item].append_to(part.numbers);
    part.numbers.insert(part.numbers.end(),
                        {user.mood, user.pause_before(rating), event.is_liked ? 1.0 : 0.0});
    ++part.count;
    part.likes += event.is_liked ? 1 : 0;
    if (event.is_held_out) continue;
    user.add(event);
    items[rating.item].add(event);
  }
  training = seen.finish("training", liked);
  held_out = unseen.finish("held-out", liked);
  baseline = score_by_biases(ratings, events);
}
