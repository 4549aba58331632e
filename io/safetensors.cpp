#include <reel/io/safetensors.h>

#include <algorithm>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/safetensors_file.h>
#include <reel/io/internal/weight_files.h>

namespace reel {
namespace detail {
namespace {

using Entry = SafetensorsHeader::Entry;

// The bytes of a dtype that Reel lacks cannot be checked, and are never read.
void require_fitting_shape(const InputFile& file, const Entry& entry) {
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  const Shape shape(entry.shape);
  double extent = 1;
  for (const int64_t size : shape) extent *= std::max(1.0, static_cast<double>(size));
  const int64_t held = entry.offsets[1] - entry.offsets[0];
  if (extent >= 0x1p59 || held < 0 ||
      (dtype && held != shape.numel() * static_cast<int64_t>(size_of(*dtype)))) {
    file.fail(fmt::format("has a damaged header: '{}' is {} {}, which does not fit its {} bytes",
                          shortened(entry.name), dtype ? to_string(*dtype) : shortened(entry.dtype),
                          shape, held));
  }
}

std::vector<const Entry*> in_order_of_data(const SafetensorsHeader& header) {
  std::vector<const Entry*> list;
  list.reserve(header.entries.size());
  for (const Entry& entry : header.entries) list.push_back(&entry);
  std::ranges::sort(list, {}, &Entry::offsets);
  return list;
}

[[noreturn]] void fail_short_data(const InputFile& file, uint64_t expected, const auto& held) {
  file.fail(fmt::format("is cut off: its tensors need {} bytes, and it holds {}", expected, held));
}

}  // namespace

DType dtype_of_entry(const InputFile& file, const Entry& entry) {
  if (const std::optional<DType> dtype = dtype_named(entry.dtype)) return *dtype;
  file.fail(
      fmt::format("holds '{}' as {}, a dtype that Reel does not have; convert it to BOOL, U8, I8, "
                  "I16, I32, I64, F16, BF16, F32 or F64, or take only the others by io::Weights",
                  shortened(entry.name), shortened(entry.dtype)));
}

uint64_t checked_data_bytes(const InputFile& file, const SafetensorsHeader& header) {
  int64_t end = 0;
  for (const Entry* entry : in_order_of_data(header)) {
    require_fitting_shape(file, *entry);
    if (entry->offsets[0] != end) {
      file.fail(fmt::format("has a damaged header: the data of '{}' starts at {}, and not at {}",
                            shortened(entry->name), entry->offsets[0], end));
    }
    end = entry->offsets[1];
  }
  return end;
}

void require_data_bytes(InputFile& file, uint64_t start, uint64_t expected) {
  const uint64_t held = file.length_up_to(start + expected + 1) - start;
  if (held < expected) fail_short_data(file, expected, held);
  if (held == expected) return;
  file.fail(fmt::format(
      "holds more than the {} bytes that its tensors need; was it transferred as text?", expected));
}

size_t read_elements(InputFile& file, const Tensor& tensor) {
  auto* bytes = static_cast<uint8_t*>(tensor.output_bytes());
  const size_t got = file.read(bytes, bytes_of(tensor));
  // C++ allows a bool no other bytes than 0 and 1.
  if (tensor.dtype() == DType::boolean)
    std::transform(bytes, bytes + got, bytes, [](uint8_t byte) { return byte != 0; });
  return got;
}

NamedTensors read_tensors(InputFile& file, const SafetensorsHeader& header,
                          const NameFilter& is_streamed, const PieceSink& sink) {
  const uint64_t start = file.position();
  const uint64_t expected = checked_data_bytes(file, header);
  if (const auto held = file.shortfall(expected)) fail_short_data(file, expected, *held);

  const auto read_next = [&](const Shape& shape, DType dtype) {
    Tensor tensor = Tensor::empty(shape, dtype, Device::cpu());
    if (read_elements(file, tensor) < bytes_of(tensor))
      fail_short_data(file, expected, file.position() - start);
    return tensor;
  };
  NamedTensors tensors;
  for (const Entry* entry : in_order_of_data(header)) {
    const DType dtype = dtype_of_entry(file, *entry);
    const Shape shape(entry->shape);
    if (!is_streamed || !is_streamed(entry->name)) {
      tensors.emplace(entry->name, read_next(shape, dtype));
      continue;
    }
    for (const Piece& piece : pieces_of(tensors[entry->name] = stand_in(shape, dtype)))
      sink(entry->name, piece, read_next(shape_of_rows(shape, piece.end - piece.begin), dtype));
  }
  require_data_bytes(file, start, expected);
  return tensors;
}

void for_each_stretch(const std::string& name, const Tensor& tensor, const PieceSource& source,
                      FunctionRef<void(const void* data, size_t bytes)> take) {
  const auto take_all = [&](const Tensor& rows) {
    const Tensor packed = rows.to(Device::cpu()).contiguous();
    take(packed.raw_data(), bytes_of(packed));
  };
  if (!is_stand_in(tensor)) return take_all(tensor);
  for (const Piece& piece : pieces_of(tensor)) take_all(source(name, piece));
}

void write_safetensors(const char* op, const std::string& path, const NamedTensors& tensors,
                       const io::Metadata& metadata, const PieceSource& source) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail("{}: the tensor '{}' is undefined", op, name);
    if (!source && is_stand_in(tensor))
      fail("{}: '{}' stands for a distributed table; use a Checkpoint", op, name);
  }
  // The widest elements go first, so that a reader that maps the file finds them all aligned.
  SafetensorsHeader header{.metadata = metadata};
  int64_t end = 0;
  for (const size_t element : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (size_of(tensor.dtype()) != element) continue;
      const int64_t begin = std::exchange(end, end + static_cast<int64_t>(bytes_of(tensor)));
      header.entries.push_back({name,
                                safetensors_name(tensor.dtype()),
                                {tensor.shape().begin(), tensor.shape().end()},
                                {begin, end}});
    }
  }
  const std::string start = encode_header(op, header);
  AtomicFile file(op, path);
  file.write(start.data(), start.size());
  for (const Entry& entry : header.entries) {
    for_each_stretch(entry.name, tensors.at(entry.name), source,
                     [&](const void* data, size_t bytes) { file.write(data, bytes); });
  }
  file.commit();
}

}  // namespace detail

void io::save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                          const Metadata& metadata) {
  detail::write_safetensors("save_safetensors", path, tensors, metadata);
}

std::map<std::string, Tensor> io::load_safetensors(const std::string& path) {
  return detail::WeightFiles("load_safetensors", path).read_everything();
}

io::Metadata io::load_safetensors_metadata(const std::string& path) {
  detail::InputFile file("load_safetensors_metadata", path);
  return read_header(file).metadata;
}

}  // namespace reel
