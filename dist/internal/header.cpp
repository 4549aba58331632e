#include <reel/dist/internal/header.h>

#include <cstring>

#include <reel/base/internal/integers.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

// Copying this much is quicker than a message of its own.
constexpr size_t kLargestInside = size_t{16} << 10;
constexpr size_t kMostWords = size_t{1} << 24;

enum class Carriage : int64_t { undefined, stand_in, inside, on_the_cpu, on_the_gpu };

size_t words_for(size_t bytes) { return ceil_div(static_cast<int64_t>(bytes), sizeof(int64_t)); }

size_t text_length(const Words& words) { return words->front() >> 8 & 0xFFFFFFFF; }

void append(std::vector<int64_t>& words, const void* data, size_t bytes) {
  const size_t end = words.size();
  words.resize(end + words_for(bytes));
  if (bytes > 0) std::memcpy(&words[end], data, bytes);
}

Carriage carriage_for(const Tensor& tensor, std::optional<Device> gpu, size_t words_so_far) {
  if (is_stand_in(tensor)) return Carriage::stand_in;
  if (tensor.numel() > 0 && tensor.device() == gpu) return Carriage::on_the_gpu;
  const bool fits = bytes_of(tensor) <= kLargestInside && words_so_far < kMostWords;
  return fits ? Carriage::inside : Carriage::on_the_cpu;
}

}  // namespace

Words encode(const Header& header, const Parcel& parcel, std::optional<Device> gpu,
             Parcel& following) {
  std::vector<int64_t> words{static_cast<int64_t>(header.intent) | std::ssize(header.text) << 8 |
                             header.riders << 40};
  append(words, header.text.data(), header.text.size());
  for (const Tensor& tensor : parcel) {
    if (!tensor.defined()) {
      words.push_back(static_cast<int64_t>(Carriage::undefined));
      continue;
    }
    const Carriage carriage = carriage_for(tensor, gpu, words.size());
    words.push_back(static_cast<int64_t>(carriage) | static_cast<int64_t>(tensor.dtype()) << 8 |
                    int64_t{tensor.rank()} << 16);
    words.insert(words.end(), tensor.shape().begin(), tensor.shape().end());
    if (carriage == Carriage::stand_in) continue;
    const Tensor packed =
        (carriage == Carriage::on_the_gpu ? tensor : tensor.to(Device::cpu())).contiguous();
    if (carriage == Carriage::inside) {
      append(words, packed.raw_data(), bytes_of(packed));
    } else {
      following.push_back(packed);
    }
  }
  return std::make_shared<const std::vector<int64_t>>(std::move(words));
}

Header header_in(const Words& words) {
  const int64_t first = words->front();
  return {static_cast<Intent>(first & 0xFF),
          std::string(reinterpret_cast<const char*>(words->data() + 1), text_length(words)),
          first >> 40};
}

Parcel parcel_in(const Words& words, std::optional<Device> gpu, Parcel& following) {
  Parcel parcel;
  std::span<const int64_t> rest = std::span(*words).subspan(1 + words_for(text_length(words)));
  while (!rest.empty()) {
    const auto carriage = static_cast<Carriage>(rest.front() & 0xFF);
    const auto dtype = static_cast<DType>(rest.front() >> 8 & 0xFF);
    const Shape shape(rest.subspan(1, rest.front() >> 16));
    rest = rest.subspan(1 + shape.rank());
    Tensor& tensor = parcel.emplace_back();
    if (carriage == Carriage::undefined) continue;
    if (carriage == Carriage::stand_in) {
      tensor = stand_in(shape, dtype);
      continue;
    }
    tensor =
        Tensor::empty(shape, dtype, carriage == Carriage::on_the_gpu ? gpu.value() : Device::cpu());
    if (carriage != Carriage::inside) {
      following.push_back(tensor);
    } else if (tensor.numel() > 0) {
      std::memcpy(tensor.output_bytes(), rest.data(), bytes_of(tensor));
      rest = rest.subspan(words_for(bytes_of(tensor)));
    }
  }
  return parcel;
}

}  // namespace reel::detail
