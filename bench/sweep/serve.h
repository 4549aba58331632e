#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>
#include <sstream>

#include "../workloads.h"

// One side of the sweep: a program that runs the cases that sweep.py sends it, one on each line.
namespace bench {

/// "64x128", and then marks for how the op is to see it.
struct Input {
  explicit Input(const std::string& text)
      : marks_(text.substr(std::min(text.size(), text.find_first_not_of("0123456789x")))) {
    std::istringstream sizes(text.substr(0, text.size() - marks_.size()));
    for (std::string size; std::getline(sizes, size, 'x');) shape.push_back(std::stoll(size));
  }

  bool is_constant() const { return has('c'); }
  /// Its last two axes are swapped in memory.
  bool is_transposed() const { return has('t'); }
  /// It is every other element of rows that are twice as long.
  bool is_stepped() const { return has('s'); }
  /// Also in a case of bf16, as a norm's weights are under autocast.
  bool stays_f32() const { return has('f'); }
  /// The library may choose: an image has its channels last, and the seed lies as the result does.
  bool has_any_layout() const { return has('l'); }

  /// Of the leaf that it is a view of.
  std::vector<int64_t> stored_shape() const {
    std::vector<int64_t> stored = shape;
    if (is_transposed()) std::swap(stored.back(), stored[stored.size() - 2]);
    if (is_stepped()) stored.back() *= 2;
    return stored;
  }

  /// That leaf's elements, from -1 to 1. With the mark p they are probabilities, from 0.05 to 0.95.
  /// With d its matrices are symmetric, positive definite and well conditioned.
  std::vector<float> values(uint32_t seed) const {
    int64_t count = 1;
    for (const int64_t size : stored_shape()) count *= size;
    std::vector<float> all = numbers(count, seed, 1);
    if (has('p')) {
      for (float& value : all) value = 0.5F + 0.45F * value;
    }
    if (has('d')) {
      const int64_t side = shape.back();
      for (int64_t first = 0; first < count; first += side * side) make_definite(&all[first], side);
    }
    return all;
  }

  std::vector<int64_t> shape;

 private:
  // Before the diagonal is raised, the eigenvalues are within about 1.2 sqrt(side) of 0.
  static void make_definite(float* matrix, int64_t side) {
    for (int64_t i = 0; i < side; ++i) {
      for (int64_t j = 0; j < i; ++j) matrix[j * side + i] = matrix[i * side + j];
      matrix[i * side + i] += 3 * std::sqrt(static_cast<float>(side));
    }
  }

  bool has(char mark) const { return marks_.find(mark) != std::string::npos; }

  std::string marks_;
};

/// "conv2d 8x3x32x32 16x3x3x3 16 stride=2": an op's forward, and its backward from a given seed.
struct Case {
  explicit Case(std::istream& words) {
    words >> op;
    for (std::string word; words >> word;) {
      if (const size_t equals = word.find('='); equals == std::string::npos) {
        inputs.emplace_back(word);
      } else {
        settings[word.substr(0, equals)] = std::stoi(word.substr(equals + 1));
      }
    }
  }

  int operator()(const std::string& setting, int otherwise = 0) const {
    const auto found = settings.find(setting);
    return found == settings.end() ? otherwise : found->second;
  }

  /// If every input is constant, a step is the forward alone.
  bool has_backward() const { return !std::ranges::all_of(inputs, &Input::is_constant); }
  /// Whether an input of four axes may have its channels last.
  bool takes_images() const { return !op.ends_with("attention") && op != "rotary"; }

  std::string op;
  std::vector<Input> inputs;
  std::map<std::string, int> settings;
};

/// The seconds that a step takes, over at least `seconds` and after a warm-up of a third of that.
inline double time_steps(Workload& workload, double seconds) {
  const auto run_for = [&](double least) {
    const auto start = std::chrono::steady_clock::now();
    for (int steps = 1;; ++steps) {
      workload.step();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (taken.count() >= least) return taken.count() / steps;
    }
  };
  run_for(seconds / 3);
  return run_for(seconds);
}

/// Answers "make CASE" with its results, and "time THREADS SECONDS" with the time of its step.
template <class Kind>
int serve(void (*set_threads)(int)) {
  Library::Made workload;
  std::cout.precision(10);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string request;
    words >> request;
    if (request == "make") {
      workload = std::make_unique<Kind>(Case(words));
      for (const double result : workload->results()) std::cout << result << ' ';
    } else {
      int threads = 1;
      double seconds = 0;
      words >> threads >> seconds;
      set_threads(threads);
      std::cout << time_steps(*workload, seconds);
    }
    std::cout << '\n' << std::flush;
  }
  return 0;
}

}  // namespace bench
