#include <reel/optim/cuda/batch.h>

#include <reel/backend/cuda.h>
#include <reel/optim/cuda/kernels.h>
#include <reel/optim/cuda/sweep.h>

namespace reel::detail::gpu {
namespace {

Tensor zero_squares(int64_t count, Device device) {
  return Tensor::zeros({count, 3}, DType::f64, device);
}

template <class T>
__device__ Squares squares_of_gradient(const Chunk& chunk, const Team& team) {
  Squares sum{};
  chunk.share(team, [&](const Piece& piece) {
    const Pack<T> g = gradient_at<T>(chunk.update, piece);
    simd::unroll<kPack>([&](int lane) { sum += Squares::of(g[lane]); });
  });
  return sum;
}

void measure_gradient_chunks(const GpuPass& pass, Squares* out) {
  const Chunk::List list(pass);
  for_each_chunk(pass, [=] __device__(int64_t item, Team team) {
    const Chunk chunk(list, item);
    const Squares sum = total_of(team, chunk.update.gradient_dtype == DType::f64
                                           ? squares_of_gradient<double>(chunk, team)
                                           : squares_of_gradient<float>(chunk, team));
    if (team.rank == 0) out[chunk.number] = sum;
  });
}

// From `terms` sums for each chunk to as many for each update.
Tensor sum_by_update(const GpuPass& pass, const Tensor& of_chunks, int64_t terms) {
  Tensor sums =
      Tensor::empty({std::ssize(pass.updates) * terms, 3}, DType::f64, of_chunks.device());
  const auto* parts = input<Squares>(of_chunks);
  const int64_t* starts = pass.starts_there;
  auto* out = output<Squares>(sums);
  for_each_team(sums.device(), sums.shape()[0], length_for_terms(pass.starts.back()),
                [=] __device__(int64_t item, Team team) {
                  const int64_t first = starts[item / terms];
                  const Squares sum = team.sum(starts[item / terms + 1] - first, [&](int64_t i) {
                    return parts[(first + i) * terms + item % terms];
                  });
                  if (team.rank == 0) out[item] = sum;
                });
  return sums;
}

void launch_runs(const GpuPass& pass) {
  const std::span<const Update> updates = pass.updates;
  for (size_t begin = 0, end = 0; begin < updates.size(); begin = end) {
    const Update& first = updates[begin];
    while (end < updates.size() && updates[end].updater == first.updater &&
           updates[end].step.dtype == first.step.dtype)
      ++end;
    if (pass.squares == nullptr || first.updater->facts().needs_norms)
      first.updater->launch(pass.part(begin, end));
  }
}

// Calls `body(batch, where its updates are among all)` for each GPU that has any.
template <class Body>
void for_each_gpu(std::span<const Update> updates, const Body& body) {
  for (int index = 0; index < cuda::device_count(); ++index) {
    ScratchVector<Update> own;
    ScratchVector<size_t> places;
    for (size_t i = 0; i < updates.size(); ++i) {
      if (updates[i].device != Device::cuda(index)) continue;
      own.push_back(updates[i]);
      places.push_back(i);
    }
    if (!own.empty()) body(Batch(own), places);
  }
}

void measure(std::span<const Update> updates, Tensor (Batch::*squares_of)() const,
             std::span<Squares> squares) {
  const size_t terms = squares.size() / updates.size();
  for_each_gpu(updates, [&](const Batch& batch, std::span<const size_t> places) {
    const Tensor sums = (batch.*squares_of)().to(Device::cpu());
    for (size_t i = 0; i < places.size() * terms; ++i)
      squares[places[i / terms] * terms + i % terms] = input<Squares>(sums)[i];
  });
}

}  // namespace

Batch::Batch(std::span<const Update> updates, std::initializer_list<Bytes> other)
    : updates_(updates), starts_(list_chunks(updates)) {
  static_assert(std::is_trivially_copyable_v<Update>);
  ScratchVector<std::byte> all;
  const auto append = [&](Bytes table) {
    offsets_.push_back(round_up(std::ssize(all), alignof(std::max_align_t)));
    all.resize(offsets_.back() + table.size());
    std::ranges::copy(table, all.begin() + offsets_.back());
  };
  append(std::as_bytes(updates));
  append(std::as_bytes(std::span(starts_)));
  for (const Bytes table : other) append(table);
  tables_ = upload_table<std::byte>(all, device());
}

GpuPass Batch::whole() const { return {updates_, starts_, table(), uploaded<int64_t>(1)}; }

Tensor Batch::measure_gradients() const {
  const Tensor of_chunks = Tensor::empty({starts_.back(), 3}, DType::f64, device());
  measure_gradient_chunks(whole(), output<Squares>(of_chunks));
  return sum_by_update(whole(), of_chunks, 1);
}

Tensor Batch::measure_norm_terms() const {
  const Tensor of_chunks = zero_squares(2 * starts_.back(), device());
  GpuPass pass = whole();
  pass.squares = of_chunks.output_bytes();
  launch_runs(pass);
  return sum_by_update(pass, of_chunks, 2);
}

void Batch::try_out(Findings* findings, const int* is_wary) const {
  GpuPass pass = whole();
  pass.trial = findings;
  pass.is_wary = is_wary;
  launch_runs(pass);
}

void Batch::update(const int* halt) const {
  GpuPass pass = whole();
  pass.halt = halt;
  for (const bool is_rehearsal : {true, false}) {
    pass.is_rehearsal = is_rehearsal;
    launch_runs(pass);
  }
}

void measure_gradients(std::span<const Update> updates, std::span<Squares> squares) {
  measure(updates, &Batch::measure_gradients, squares);
}

void measure_norm_terms(std::span<const Update> updates, std::span<Squares> squares) {
  measure(updates, &Batch::measure_norm_terms, squares);
}

Findings try_out(std::span<const Update> updates) {
  Findings all;
  for_each_gpu(updates, [&](const Batch& batch, std::span<const size_t> places) {
    const Findings none;
    const Tensor there = upload_table<Findings>({&none, 1}, batch.device());
    batch.try_out(output<Findings>(there));
    const Tensor here = there.to(Device::cpu());
    const Findings& own = *input<Findings>(here);
    all.has_large_values |= own.has_large_values;
    if (own.bad_update != Findings::kNone)
      all.bad_update = std::min(all.bad_update, static_cast<int>(places[own.bad_update]));
  });
  return all;
}

void update(std::span<const Update> updates) {
  for_each_gpu(updates,
               [](const Batch& batch, std::span<const size_t> /*places*/) { batch.update(); });
}

}  // namespace reel::detail::gpu
