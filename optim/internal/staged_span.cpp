#include <reel/optim/internal/staged_span.h>

#include <algorithm>

#include <reel/backend/cpu/half_arrays.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/optim/fused_update.h>
#include <reel/optim/internal/slot_codes.h>
#include <reel/tensor/internal/row_groups.h>

// Each pass is one kernel for the whole span, since a table's rows are too short to pay for a call
// each.
namespace reel::detail {
namespace {

// The two that the update of a row reads first.
std::array<RowGroups::Table, 2> first_arrays_of(const Update& update) {
  const auto bytes = static_cast<int64_t>(size_of(update.step.dtype));
  const RowGroups::Table values = update.parameter != nullptr
                                      ? RowGroups::Table{update.parameter, update.width * bytes}
                                      : RowGroups::Table{update.half, update.width * 2};
  if (update.updater == nullptr || update.updater->facts().has_coded_slots) return {values, {}};
  const bool has_one_a_row = update.updater->facts().reach == Updater::Reach::row;
  return {values, {update.slots[0], has_one_a_row ? bytes : update.width * bytes}};
}

template <class Body>
void visit_stretches(const Span& span, const Body& body) {
  for_each_stretch<std::byte>(span, [&](const SpanPart& at, const std::byte* /*g*/) { body(at); });
}

void widen_parameter(const Span& span) {
  simd::vectorize<float>([&span]<class V>() {
    const auto* half = static_cast<const BFloat16*>(span.update->half);
    visit_stretches(span, [&](const SpanPart& stretch) {
      if (stretch.upcoming >= 0) prefetch_row(half + stretch.upcoming, stretch.size * sizeof *half);
      auto* wide = span.array_at<float>(0, stretch);
      simd::for_each_vector<V>(stretch.size,
                               [&](auto at) { at.store(wide, at.load(half + stretch.offset)); });
    });
  });
}

template <class Half>
void round_master(const Span& span) {
  simd::vectorize<float>([&span]<class V>() {
    visit_stretches(span, [&](const SpanPart& stretch) {
      const auto* master = span.array_at<float>(0, stretch);
      Half* half = static_cast<Half*>(span.update->half) + stretch.offset;
      simd::for_each_vector<V>(stretch.size, [&](auto at) { at.store(half, at.load(master)); });
    });
  });
}

void round_parameter_by_chance(const Span& span) {
  simd::autovectorize([&span] {
    const Update& update = *span.update;
    visit_stretches(span, [&](const SpanPart& stretch) {
      const int64_t run = update.dither.gap == 0 ? stretch.size : update.width;
      for (int64_t done = 0; done < stretch.size; done += run) {
        const float* wide = span.array_at<float>(0, stretch) + done;
        uint16_t* half = static_cast<uint16_t*>(update.half) + stretch.offset + done;
        const uint32_t first = position_of(update, stretch.offset + done);
        for (int64_t i = 0; i < run; ++i)
          half[i] = rounded_by_chance(wide[i], update.dither.key, first + static_cast<uint32_t>(i));
      }
    });
  });
}

// Calls `body(code, numbers, count, codes, exponent)` for each block of both moments.
template <class T, class Body>
void for_each_code_block(const Span& span, const Body& body) {
  simd::autovectorize([&] {
    const Update& update = *span.update;
    const int64_t width = update.width;
    visit_stretches(span, [&](const SpanPart& stretch) {
      simd::unroll<2>([&](auto slot) {
        const SlotCode<slot == 0> code;
        T* numbers = span.array_at<T>(1 + slot, stretch);
        auto* all = static_cast<uint8_t*>(update.slots[slot]);
        if (stretch.upcoming >= 0) prefetch_row(all + stretch.upcoming, width);
        uint8_t* codes = all + stretch.offset;
        uint8_t* exponent = static_cast<uint8_t*>(update.slots[2 + slot]) +
                            stretch.offset / width * blocks_in_a_row(width);
        for (int64_t i = 0, end = width; i < stretch.size; i = end, end += width) {
          for (; i + kCodeBlock <= end; i += kCodeBlock)
            body(code, numbers + i, kCodeBlock, codes + i, *exponent++);
          if (i < end) body(code, numbers + i, static_cast<int>(end - i), codes + i, *exponent++);
        }
      });
    });
  });
}

template <class T>
void decode_slots(const Span& span) {
  for_each_code_block<T>(span, [](auto code, T* __restrict numbers, int count,
                                  const uint8_t* __restrict codes, uint8_t exponent) {
    for (int i = 0; i < count; ++i) numbers[i] = code.decode(codes[i], exponent);
  });
}

template <class T>
void encode_slots(const Span& span) {
  for_each_code_block<T>(
      span, [key = code_key(*span.update)](auto code, const T* numbers, int count, uint8_t* codes,
                                           uint8_t& exponent) {
        code.encode(numbers, count, key, codes, exponent);
      });
}

}  // namespace

StagedSpan::StagedSpan(const Span& span, Parts parts) : span_(span) {
  span_.copies = &copies_;
  stage_gradient();
  if (parts == Parts::gradient) return;
  stage_parameter();
  const bool is_coded = update_.updater->facts().has_coded_slots;
  if (is_coded) {
    for (const size_t which : {1, 2}) copies_[which] = take_room(span_.size(), update_.step.dtype);
    visit_real(update_.step.dtype, [&]<class T>() { decode_slots<T>(span_); });
  }
  for (size_t which = 0; parts == Parts::copies && which < (is_coded ? 1 : copies_.size());
       ++which) {
    if (copies_[which] == nullptr && span_.own_array(which) != nullptr) copy_array(which);
  }
}

void* StagedSpan::take_room(int64_t count, DType dtype) {
  const auto bytes = static_cast<size_t>(round_up(count * size_of(dtype), kAlignment));
  if (bytes <= room_.size() - bytes_taken_)
    return room_.data() + std::exchange(bytes_taken_, bytes_taken_ + bytes);
  return std::ranges::find_if_not(more_rooms_, [](const auto& room) { return room.has_value(); })
      ->emplace(bytes)
      .data();
}

void StagedSpan::stage_gradient() {
  const DType dtype = update_.gradient_dtype;
  if (update_.terms != nullptr) {
    void* sums = take_room(span_.gradient_size, dtype);
    update_.terms->sum(span_.ids.data() - update_.ids.data(), std::ssize(span_.ids), sums,
                       first_arrays_of(update_));
    span_.gradient = sums;
  }
  if (!is_half(dtype)) return;
  void* wide = take_room(span_.gradient_size, DType::f32);
  widen(dtype, span_.gradient, static_cast<float*>(wide), span_.gradient_size);
  span_.gradient = wide;
}

// A master copy takes in what others wrote to the parameter.
void StagedSpan::stage_parameter() {
  if (update_.half == nullptr || update_.is_master_current) return;
  if (update_.parameter == nullptr) {
    copies_[0] = take_room(span_.size(), DType::f32);
    return widen_parameter(span_);
  }
  visit_stretches(span_, [&](const SpanPart& at) {
    widen_changed(update_.half_dtype, static_cast<const uint16_t*>(update_.half) + at.offset,
                  span_.array_at<float>(0, at), at.size);
  });
}

int64_t StagedSpan::size_of_copy(size_t which) const {
  const Updater::Facts& facts = update_.updater->facts();
  const bool has_one_a_row =
      which > 0 && facts.reach == Updater::Reach::row && !facts.has_coded_slots;
  return has_one_a_row ? span_.size() / update_.width : span_.size();
}

void StagedSpan::copy_array(size_t which) {
  const int64_t sharers = span_.size() / size_of_copy(which);
  copies_[which] = take_room(size_of_copy(which), update_.step.dtype);
  visit_real(update_.step.dtype, [&]<class T>() {
    visit_stretches(span_, [&](const SpanPart& at) {
      std::copy_n(static_cast<const T*>(span_.own_array(which)) + at.offset / sharers,
                  at.size / sharers, static_cast<T*>(copies_[which]) + at.place / sharers);
    });
  });
}

void StagedSpan::store() const {
  if (update_.updater->facts().has_coded_slots)
    visit_real(update_.step.dtype, [&]<class T>() { encode_slots<T>(span_); });
  if (update_.half == nullptr) return;
  if (update_.parameter == nullptr) return round_parameter_by_chance(span_);
  update_.half_dtype == DType::f16 ? round_master<Float16>(span_) : round_master<BFloat16>(span_);
}

}  // namespace reel::detail
