// The number type of CPU kernels. simd.h includes this file once for each instruction set, so it
// has no include guard.

#include <hwy/highway.h>
// After highway.h, which names the target.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Code that is generic in the number type is compiled without this target's instructions until it
// is inlined into `Vector::run`. Where it is not inlined, as in a debug build, the two sides would
// disagree on the registers that carry a vector. The hand-written copy constructors below make
// both pass it in memory.
// NOLINTBEGIN(modernize-use-equals-default)

/// The lanes in which a comparison holds.
template <class T>
struct Mask {
  using Raw = hn::Mask<hn::ScalableTag<T>>;
  explicit Mask(Raw lanes) : raw(lanes) {}
  Mask(const Mask& other) : raw(other.raw) {}

  HWY_ATTR friend Mask operator&(const Mask& a, const Mask& b) {
    return Mask(hn::And(a.raw, b.raw));
  }
  HWY_ATTR friend Mask operator|(const Mask& a, const Mask& b) {
    return Mask(hn::Or(a.raw, b.raw));
  }

  alignas(sizeof(Raw)) Raw raw;
};

/// A register of floats or doubles that reads like one number, with IEEE results at the edges.
template <class T>
class Vector {
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kIsX86 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

 public:
  using Scalar = T;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  Vector() : raw_(hn::Zero(Tag())) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Vector(Number value) : raw_(hn::Set(Tag(), static_cast<T>(value))) {}
  Vector(const Vector& other) : raw_(other.raw_) {}
  Vector& operator=(const Vector& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    raw_ = other.raw_;
    return *this;
  }
  // NOLINTEND(modernize-use-equals-default)

  /// Runs `kernel<Vector>()` as one function with this target's instructions. The copy tells the
  /// compiler that the kernel's stores cannot change what it captured by value.
  template <class Kernel>
#ifndef __SANITIZE_ADDRESS__  // Its checks in each inlined copy take minutes to compile.
  [[gnu::flatten]]
#endif
  [[gnu::noinline]] static auto run(const Kernel& kernel) {
    const Kernel local = kernel;  // NOLINT(performance-unnecessary-copy-initialization)
    return local.template operator()<Vector>();
  }

  static Vector load(const T* from) { return Vector(hn::LoadU(Tag(), from)); }
  void store(T* to) const { hn::StoreU(raw_, Tag(), to); }

  /// These take fewer than `kLanes` numbers. The other lanes are zero.
  static Vector load_first(const T* from, int64_t count) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    if (is_within_a_page(from)) return Vector(hn::MaskedLoad(first(count).raw, Tag(), from));
#endif
    std::array<T, kLanes> lanes{};
    copy_fewer_than<kLanes>(from, lanes.data(), count);
    return load(lanes.data());
  }

  void store_first(T* to, int64_t count) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(raw_, first(count).raw, Tag(), to);
#else
    std::array<T, kLanes> lanes;
    store(lanes.data());
    copy_fewer_than<kLanes>(lanes.data(), to, count);
#endif
  }

  /// A vector of floats also loads and stores halves, rounding as half.h does. Highway's own
  /// conversions to them truncate, except for the processor's instruction for f16.
  template <int Bits>
  static Vector load(const Float16Format<Bits>* from) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
    return widened<Bits>(hn::LoadU(Halves(), reinterpret_cast<const uint16_t*>(from)));
#else
    std::array<T, kLanes> lanes;
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = half_bits::widened(from[i]);
    return load(lanes.data());
#endif
  }

  template <int Bits>
  void store(Float16Format<Bits>* to) const {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
    hn::StoreU(narrowed<Bits>(), Halves(), reinterpret_cast<uint16_t*>(to));
#else
    std::array<T, kLanes> lanes;
    store(lanes.data());
    for (int64_t i = 0; i < kLanes; ++i) to[i] = half_bits::narrowed<Float16Format<Bits>>(lanes[i]);
#endif
  }

  template <int Bits>
  static Vector load_first(const Float16Format<Bits>* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
    if (is_within_a_page(from)) {
      return widened<Bits>(hn::MaskedLoad(hn::FirstN(Halves(), static_cast<size_t>(count)),
                                          Halves(), reinterpret_cast<const uint16_t*>(from)));
    }
#endif
    std::array<Float16Format<Bits>, kLanes> lanes{};
    copy_fewer_than<kLanes>(from, lanes.data(), count);
    return load(lanes.data());
  }

  template <int Bits>
  void store_first(Float16Format<Bits>* to, int64_t count) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(narrowed<Bits>(), hn::FirstN(Halves(), static_cast<size_t>(count)), Halves(),
                     reinterpret_cast<uint16_t*>(to));
#else
    std::array<Float16Format<Bits>, kLanes> lanes;
    store(lanes.data());
    copy_fewer_than<kLanes>(lanes.data(), to, count);
#endif
  }

  /// A *pair* is two bf16 in the bits of one float, with the first in the low half.
  static Vector load_pairs(const BFloat16* from) {
#if HWY_TARGET == HWY_SCALAR
    return Vector(std::bit_cast<float>(from[0].bits() | uint32_t{from[1].bits()} << 16));
#else
    const hn::Repartition<uint16_t, Tag> halves;
    return Vector(hn::BitCast(Tag(), hn::LoadU(halves, reinterpret_cast<const uint16_t*>(from))));
#endif
  }

  /// Of numbers that were loaded from bf16.
  static Vector paired(const Vector& low, const Vector& high) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), low.raw_);
    return Vector(hn::Or(high.raw_, hn::BitCast(Tag(), hn::ShiftRight<16>(bits))));
  }

#if HWY_TARGET == HWY_AVX3
  /// Adds each lane's dot product of pairs, on a processor with AVX512-BF16. An intrinsic would
  /// need a target of its own, for every function that it is to be inlined into.
  static Vector vdpbf16ps(const Vector& a, const Vector& b, const Vector& sums) {
    auto total = sums.raw_.raw;
    asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(total) : "v"(a.raw_.raw), "v"(b.raw_.raw));
    return Vector(Raw{total});
  }
#endif

  static Mask<T> first(int64_t count) {
    return Mask<T>(hn::FirstN(Tag(), static_cast<size_t>(count)));
  }

#define REEL_LANEWISE(Result, name, highway_name)                 \
  HWY_ATTR friend Result name(const Vector& a, const Vector& b) { \
    return Result(hn::highway_name(a.raw_, b.raw_));              \
  }
  REEL_LANEWISE(Vector, operator+, Add)
  REEL_LANEWISE(Vector, operator-, Sub)
  REEL_LANEWISE(Vector, operator*, Mul)
  REEL_LANEWISE(Vector, operator/, Div)
  REEL_LANEWISE(Mask<T>, operator==, Eq)
  REEL_LANEWISE(Mask<T>, operator<, Lt)
  REEL_LANEWISE(Mask<T>, operator<=, Le)
#undef REEL_LANEWISE

  HWY_ATTR friend Vector operator-(const Vector& x) { return Vector(hn::Neg(x.raw_)); }
  HWY_ATTR friend Vector abs(const Vector& x) { return Vector(hn::Abs(x.raw_)); }
  HWY_ATTR friend Mask<T> isnan(const Vector& x) { return Mask<T>(hn::IsNaN(x.raw_)); }

  /// a * b + c, rounded once where the processor can.
  HWY_ATTR friend Vector mul_add(const Vector& a, const Vector& b, const Vector& c) {
    return Vector(hn::MulAdd(a.raw_, b.raw_, c.raw_));
  }

  HWY_ATTR friend Vector where(const Mask<T>& mask, const Vector& yes, const Vector& no) {
    return Vector(hn::IfThenElse(mask.raw, yes.raw_, no.raw_));
  }
  HWY_ATTR friend Vector zero_where(const Mask<T>& mask, const Vector& x) {
    return Vector(hn::IfThenZeroElse(mask.raw, x.raw_));
  }

  /// NaN if either is.
  HWY_ATTR friend Vector maximum(const Vector& a, const Vector& b) {
    return where((a < b) | isnan(b), b, a);
  }

  HWY_ATTR friend Vector minimum(const Vector& a, const Vector& b) {
    return where((b < a) | isnan(b), b, a);
  }

  /// NaN stays. x86 gives its second operand for one.
  HWY_ATTR friend Vector at_most(const Vector& x, const Vector& limit) {
    return kIsX86 ? Vector(hn::Min(limit.raw_, x.raw_)) : where(limit < x, limit, x);
  }
  HWY_ATTR friend Vector at_least(const Vector& x, const Vector& limit) {
    return kIsX86 ? Vector(hn::Max(limit.raw_, x.raw_)) : where(x < limit, limit, x);
  }

  /// 0 for 0 and for NaN.
  HWY_ATTR friend Vector sign(const Vector& x) {
    return where(0 < x, Vector(1), where(x < 0, Vector(-1), 0));
  }

  HWY_ATTR friend Vector sqrt(const Vector& x) { return Vector(hn::Sqrt(x.raw_)); }

  // Highway's exp and tanh wait twice as long on their own results as these.
  HWY_ATTR friend Vector exp(const Vector& x) {
    const Vector power =
        at_most(at_least(x, sizeof(T) == 4 ? -104 : -746), sizeof(T) == 4 ? 89 : 710);
    const Vector n = mul_add(power, Vector(std::numbers::log2e), Vector(kRounds));
    const Vector near = 1 + expm1_less_doublings(power, n - kRounds);
#if HWY_TARGET == HWY_AVX3
    if constexpr (sizeof(T) == 4)
      return Vector(Raw{_mm512_maskz_scalef_ps(0xFFFF, near.raw_.raw, (n - kRounds).raw_.raw)});
#endif
    // 2^n in two factors, since it may be out of range where the result is not.
    const Vector half = mul_add(power, Vector(std::numbers::log2e / 2), Vector(kRounds + kBias));
    return near * power_of_two(half) * power_of_two(n - half + (kRounds + 2 * kBias));
  }

  HWY_ATTR friend Vector tanh(const Vector& x) {
    const Vector power = at_most(abs(x + x), 40);
    const Vector n = mul_add(power, Vector(std::numbers::log2e), Vector(kRounds + kBias));
    const Vector scale = power_of_two(n);
    const Vector near = expm1_less_doublings(power, n - (kRounds + kBias));
    const Vector ratio = mul_add(scale, near, scale - 1) / mul_add(scale, near, scale + 1);
    return Vector(hn::CopySignToAbs(ratio.raw_, x.raw_));
  }

  // Highway's functions are right only for finite arguments in range.
  HWY_ATTR friend Vector log(const Vector& x) {
    const Vector edge = where(x == 0, -Limits::infinity(), where(x < 0, Limits::quiet_NaN(), x));
    return where((0 < x) & (x <= Limits::max()), Vector(hn::Log(Tag(), x.raw_)), edge);
  }

  HWY_ATTR friend Vector expm1(const Vector& x) {
    // This far out it equals exp(x), or -1, once rounded.
    const Vector in_range(hn::Min(hn::Max(x.raw_, Vector(-40).raw_), Vector(40).raw_));
    const Vector near(hn::Expm1(Tag(), in_range.raw_));
    return hn::AllTrue(Tag(), (x <= 40).raw) ? near : where(x <= 40, near, exp(x));
  }

  HWY_ATTR friend Vector sin(const Vector& x) {
    const Vector near(hn::Sin(Tag(), where(is_within_turns(x), x, 0).raw_));
    return beyond_turns(x, near, [](T far) { return std::sin(far); });
  }
  HWY_ATTR friend Vector cos(const Vector& x) {
    const Vector near(hn::Cos(Tag(), where(is_within_turns(x), x, 0).raw_));
    return beyond_turns(x, near, [](T far) { return std::cos(far); });
  }

  /// The C library's, lane by lane, except for the common exponents that one rounding serves.
  HWY_ATTR friend Vector pow(const Vector& base, const Vector& exponent) {
    if (hn::AllTrue(Tag(), (exponent == 2).raw)) return base * base;
    if (hn::AllTrue(Tag(), (exponent == 1).raw)) return base;
    std::array<T, kLanes> bases;
    std::array<T, kLanes> exponents;
    base.store(bases.data());
    exponent.store(exponents.data());
    for (int64_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
    return load(bases.data());
  }

  T sum_of_lanes() const { return hn::GetLane(hn::SumOfLanes(Tag(), raw_)); }

  /// NaN if any lane is.
  T max_of_lanes() const {
    if (!hn::AllFalse(Tag(), hn::IsNaN(raw_))) return Limits::quiet_NaN();
    // Highway's emulated vectors start their search from the lowest finite number.
    if (hn::AllTrue(Tag(), (*this < Limits::lowest()).raw)) return -Limits::infinity();
    return hn::GetLane(hn::MaxOfLanes(Tag(), raw_));
  }

  static void transpose([[maybe_unused]] std::array<Vector, kLanes>& square) {
    [[maybe_unused]] constexpr int kHalf = kLanes / 2;
#if HWY_TARGET == HWY_AVX2
    // Moves between a register's two halves are slow, so only the last round has any.
    unroll<std::countr_zero(uint64_t{kHalf})>([&](auto /*round*/) HWY_ATTR {
      const std::array<Vector, kLanes> before = square;
      unroll<kHalf>([&](auto i) HWY_ATTR {
        constexpr int kRow = i / (kHalf / 2) * kHalf + i % (kHalf / 2);
        const Raw a = before[kRow].raw_;
        const Raw b = before[kRow + kHalf / 2].raw_;
        square[2 * i].raw_ = hn::InterleaveLower(Tag(), a, b);
        square[2 * i + 1].raw_ = hn::InterleaveUpper(Tag(), a, b);
      });
    });
    unroll<kHalf>([&](auto i) HWY_ATTR {
      const Raw top = square[i].raw_;
      square[i].raw_ = hn::ConcatLowerLower(Tag(), square[kHalf + i].raw_, top);
      square[kHalf + i].raw_ = hn::ConcatUpperUpper(Tag(), square[kHalf + i].raw_, top);
    });
#elif HWY_TARGET != HWY_SCALAR
    // Each round parts the even lanes from the odd ones, which rotates the bits of (row, lane) by
    // one.
    unroll<std::countr_zero(uint64_t{kLanes})>([&](auto /*round*/) HWY_ATTR {
      const std::array<Vector, kLanes> before = square;
      unroll<kHalf>([&](auto i) HWY_ATTR {
        square[i].raw_ = hn::ConcatEven(Tag(), before[2 * i + 1].raw_, before[2 * i].raw_);
        square[kHalf + i].raw_ = hn::ConcatOdd(Tag(), before[2 * i + 1].raw_, before[2 * i].raw_);
      });
    });
#endif
  }

  /// `sum_of_lanes` of four vectors, in less than half the shuffles where they hold floats.
  static std::array<T, 4> sums_of_lanes(const std::array<Vector, 4>& x) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) == 4) {
      const Raw blocks =
          add_pairs(add_pairs(x[0].raw_, x[2].raw_), add_pairs(x[1].raw_, x[3].raw_));
      std::array<T, 4> sums;
      store_sum_of_blocks(Tag(), blocks, sums.data());
      return sums;
    }
#endif
    return {x[0].sum_of_lanes(), x[1].sum_of_lanes(), x[2].sum_of_lanes(), x[3].sum_of_lanes()};
  }

 private:
  explicit Vector(Raw raw) : raw_(raw) {}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
  using Halves = hn::Rebind<uint16_t, Tag>;

  // AMD allows a masked load to fault on its unused lanes.
  static bool is_within_a_page(const void* from) {
    return reinterpret_cast<uintptr_t>(from) % 4096 <= 4096 - sizeof(Raw);
  }

  template <int Bits>
  static Vector widened(hn::Vec<Halves> bits) {
    if constexpr (Bits == 5) {
      return Vector(hn::PromoteTo(Tag(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits)));
    } else {
      return Vector(
          hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), bits))));
    }
  }

  template <int Bits>
  hn::Vec<Halves> narrowed() const {
    const Raw quiet = hn::CopySignToAbs(Vector(Limits::quiet_NaN()).raw_, raw_);
    const Raw x = hn::IfThenElse(hn::IsNaN(raw_), quiet, raw_);
    if constexpr (Bits == 5) {
      return hn::BitCast(Halves(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), x));
    } else {
      const hn::RebindToUnsigned<Tag> words;
      const auto bits = hn::BitCast(words, x);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      const auto upper = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
      if constexpr (kLanes == 16) return hn::TruncateTo(Halves(), upper);
      return hn::DemoteTo(Halves(), hn::BitCast(hn::RebindToSigned<Tag>(), upper));
    }
  }
#endif

  // Adding it rounds a small number to an integer, which is then the sum's lowest bits.
  static constexpr T kRounds = T{1.5} / Limits::epsilon();
  static constexpr T kBias = Limits::max_exponent - 1;

  // 2^n, from kRounds + kBias + n.
  static Vector power_of_two(const Vector& rounded) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded.raw_);
    return Vector(hn::BitCast(Tag(), hn::ShiftLeft<Limits::digits - 1>(bits)));
  }

  // exp(x) / 2^n - 1, for the integer n that is nearest to x / log(2).
  static Vector expm1_less_doublings(const Vector& x, const Vector& n) {
    constexpr double kLog2Head = 22713.0 / (1 << 15);  // So short that its multiples are exact.
    constexpr double kLog2Tail = 0x1.7f7d1cf79abcap-20;
    const Vector r = mul_add(n, Vector(-kLog2Tail), mul_add(n, Vector(-kLog2Head), x));
    constexpr size_t kTerms = sizeof(T) == 4 ? 6 : 12;
    return mul_add(r * r, polynomial<kExpSeries<kTerms>>(r), r);
  }

  // Where Highway's sine and cosine hold. They cast to integers, so they must not see a NaN.
  static Mask<T> is_within_turns(const Vector& x) { return abs(x) <= 39000; }

  // The C library takes the other lanes.
  static Vector beyond_turns(const Vector& x, const Vector& near, T (*exact)(T)) {
    const Mask<T> is_near = is_within_turns(x);
    if (hn::AllTrue(Tag(), is_near.raw)) return near;
    std::array<T, kLanes> lanes;
    x.store(lanes.data());
    for (T& lane : lanes) lane = exact(lane);
    return where(is_near, near, load(lanes.data()));
  }

#if HWY_TARGET != HWY_SCALAR
  static Raw add_pairs(Raw a, Raw b) {
    return hn::Add(hn::InterleaveLower(Tag(), a, b), hn::InterleaveUpper(Tag(), a, b));
  }

  template <class Part>
  static void store_sum_of_blocks(Part part, hn::Vec<Part> x, T* to) {
    if constexpr (hn::MaxLanes(Part()) == 4) {
      hn::StoreU(x, part, to);
    } else {
      const hn::Half<Part> half;
      store_sum_of_blocks(half, hn::Add(hn::LowerHalf(half, x), hn::UpperHalf(half, x)), to);
    }
  }
#endif

  alignas(sizeof(Raw)) Raw raw_;
};

}  // namespace reel::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
