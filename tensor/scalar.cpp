// Plain numbers, into tensors and out of them.

#include <reel/tensor/scalar.h>

#include <cmath>
#include <limits>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/convert.h>
#include <reel/tensor/internal/numbers.h>

namespace reel {

std::optional<int64_t> Scalar::to_integer() const {
  if (integer_ != 0) {
    return static_cast<double>(integer_) == real_ ? std::optional(integer_) : std::nullopt;
  }
  if (!(real_ >= -0x1p63 && real_ < 0x1p63) || std::trunc(real_) != real_) return std::nullopt;
  return static_cast<int64_t>(real_);
}

std::string to_string(Scalar number) {
  if (const auto integer = number.to_integer()) return std::to_string(*integer);
  if (const auto bits = number.wrapped()) return std::to_string(static_cast<uint64_t>(*bits));
  return fmt::format("{}", number.to_double());
}

namespace detail {
namespace {

Scalar only_number_of(const Tensor& x) {
  if (x.numel() != 1) fail("item: the shape is {}; it needs exactly one element", x.shape());
  if (!x.device().is_cpu()) return only_number_of(x.to(Device::cpu()));
  return visit(x.dtype(), [&]<class T>() { return Scalar(*static_cast<const T*>(x.raw_data())); });
}

}  // namespace

NumberRange range_of(DType dtype) {
  return visit(dtype, []<class T>() -> NumberRange {
    if constexpr (std::is_class_v<T>) {
      const float greatest = T::from_bits(T(INFINITY).bits() - 1);
      return {-greatest, greatest};
    } else {
      return {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    }
  });
}

bool is_less(Scalar a, Scalar b) {
  if (a.to_double() != b.to_double()) return a.to_double() < b.to_double();
  const std::optional<int64_t> left = a.to_integer();
  const std::optional<int64_t> right = b.to_integer();
  // Of two with the same double, one that is no int64_t is just above them all.
  return left && (!right || *left < *right);
}

double rounded_to(DType dtype, double number) {
  return visit(dtype, [&]<class T>() { return convert<double>(convert<T>(number)); });
}

bool fits(DType dtype, Scalar number) {
  return visit(dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      const std::optional<int64_t> integer = number.to_integer();
      return integer && static_cast<int64_t>(static_cast<T>(*integer)) == *integer;
    } else {
      return std::isinf(number.to_double()) || !std::isinf(rounded_to(dtype, number.to_double()));
    }
  });
}

void require_fit(const char* op, DType dtype, Scalar number) {
  if (fits(dtype, number)) return;
  const NumberRange range = range_of(dtype);
  fail("{}: the number is {}; {} values cannot hold it, so give {} from {} to {}", op, number,
       dtype, is_floating(dtype) ? "one" : "an integer", range.least, range.greatest);
}

Tensor as_element(const char* op, Scalar number, DType dtype, Device device) {
  Tensor element = Tensor::empty({}, dtype, device);
  require_fit(op, dtype, number);
  if (!device.is_cpu()) {
    element.fill(number);
    return element;
  }
  visit(dtype, [&]<class T>() {
    *element.output_data<T>() = std::is_integral_v<T> ? convert<T>(number.to_integer().value())
                                                      : convert<T>(number.to_double());
  });
  return element;
}

}  // namespace detail

double Tensor::item() const { return detail::only_number_of(*this).to_double(); }

int64_t Tensor::integer_item(Scalar least, Scalar greatest) const {
  const Scalar number = detail::only_number_of(*this);
  const std::optional<int64_t> integer = number.to_integer();
  if (!integer || detail::is_less(number, least) || detail::is_less(greatest, number)) {
    detail::fail("item: the number is {}; the type that was asked for holds integers from {} to {}",
                 number, least, greatest);
  }
  return *integer;
}

}  // namespace reel
