#pragma once

#include "arguments.h"

// The calls that the misuse trial makes.
namespace reel::test {

inline Variables results_of(const Variable& result) { return {result}; }
inline Variables results_of(const Variables& results) { return results; }
inline Variables results_of(const Sorted& result) { return {result.values}; }
inline Variables results_of(const LstmState& result) { return {result.h, result.c}; }

template <class Function>
Variables results_of_call(const Function& call) {
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return {};
  } else {
    return results_of(call());
  }
}

struct Call {
  std::string name;
  Variables (*run)(Arguments& a);
};

#define CALL(name, ...) \
  {#name, [](Arguments& a) { return results_of_call([&] { return reel::name(__VA_ARGS__); }); }}

std::vector<Call> indexing_calls();
std::vector<Call> shape_calls();
std::vector<Call> math_calls();
std::vector<Call> linalg_calls();
std::vector<Call> vision_calls();
std::vector<Call> sequence_calls();

}  // namespace reel::test
