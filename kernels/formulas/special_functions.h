#pragma once

#include <cmath>
#include <numbers>

#include <reel/backend/internal/any_vector.h>
#include <reel/kernels/formulas/definition.h>

namespace reel::detail::formulas {

struct Sin {
  static constexpr const char* name = "sin";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return sin(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) { return grad * cos(at.a); }
};

struct Cos {
  static constexpr const char* name = "cos";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return cos(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return -grad * sin(at.a);
  }
};

struct Atan2 {
  static constexpr const char* name = "atan2";
  static constexpr Reads a_reads = kA | kB, b_reads = kA | kB;
  REEL_HOST_DEVICE static auto value(const auto& a, const auto& b) { return atan2(a, b); }
  REEL_HOST_DEVICE static auto over_squares(const auto& x, const auto& at) {
    const auto squares = at.a * at.a + at.b * at.b;
    return x / where(squares == 0, INFINITY, squares);
  }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * over_squares(at.b, at);
  }
  REEL_HOST_DEVICE static auto grad_b(const auto& grad, const auto& at) {
    return -grad * over_squares(at.a, at);
  }
};

struct Erf {
  static constexpr const char* name = "erf";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return erf(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * exp(-at.a * at.a) * (2 * std::numbers::inv_sqrtpi);
  }
};

struct Erfc {
  static constexpr const char* name = "erfc";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return erfc(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return -Erf::grad_a(grad, at);
  }
};

struct Log1p {
  static constexpr const char* name = "log1p";
  static constexpr Reads a_reads = kA;
  REEL_HOST_DEVICE static auto value(const auto& a) { return log1p(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad / (1 + at.a);
  }
};

struct Expm1 {
  static constexpr const char* name = "expm1";
  static constexpr Reads a_reads = kResult;
  REEL_HOST_DEVICE static auto value(const auto& a) { return expm1(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return grad * (at.result + 1);
  }
};

struct Rsqrt {
  static constexpr const char* name = "rsqrt";
  static constexpr Reads a_reads = kResult;
  REEL_HOST_DEVICE static auto value(const auto& a) { return 1 / sqrt(a); }
  REEL_HOST_DEVICE static auto grad_a(const auto& grad, const auto& at) {
    return -0.5 * grad * (at.result * at.result * at.result);
  }
};

}  // namespace reel::detail::formulas

// Those that get kernels.
#define REEL_SPECIAL_FORMULAS(X) X(Sin) X(Cos) X(Atan2) X(Erf) X(Erfc) X(Log1p) X(Expm1) X(Rsqrt)
