#include <reel/io/npy.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>

#include <reel/autograd/internal/spread.h>
#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>
#include <reel/io/internal/npy_header.h>
#include <reel/io/internal/other_formats.h>
#include <reel/io/internal/zip_archive.h>
#include <reel/tensor/internal/layout.h>

namespace reel::detail {
namespace {

constexpr std::string_view kNpyEnding = ".npy";

void require_modest_unpacking(const InputFile& file, double bytes) {
  if (bytes <= 0x1p30 || bytes <= 100 * static_cast<double>(file.stored_bytes())) return;
  file.fail(fmt::format(
      "would unpack from {} bytes to {:.0f}; the limit is 1 GiB or 100 times the file, whichever "
      "is more. If you trust it, unpack it first and read the .npy files",
      file.stored_bytes(), bytes));
}

// A source is an InputFile or a ZipMember. Its mark has been read.
NpyHeader read_npy_header(auto& source) {
  const auto read_exactly = [&](void* to, size_t bytes) {
    if (source.read(to, bytes) != bytes) source.fail("is cut off inside its header");
  };
  std::array<uint8_t, 2> version{};
  read_exactly(version.data(), version.size());
  if (version[0] < 1 || version[0] > 3) {
    source.fail(fmt::format("has version {}.{} of NumPy's format; Reel reads versions 1 to 3",
                            version[0], version[1]));
  }
  uint32_t length = 0;
  read_exactly(&length, version[0] == 1 ? 2 : 4);
  if (length > UINT16_MAX)
    source.fail(fmt::format("has a header of {} bytes; the limit is 65,535", length));
  std::string text(length, '\0');
  read_exactly(text.data(), length);
  try {
    return parse_npy_header(text);
  } catch (const Error& error) {
    source.fail(error.what());
  }
}

bool takes_npy_mark(auto& source) {
  std::string mark(kNpyMark.size(), '\0');
  return source.read(mark.data(), mark.size()) == mark.size() && mark == kNpyMark;
}

// From the file's elements, which lie at the start of the tensor's own memory.
template <class Stored, class Wide = Stored>
void decode_npy_elements(const Tensor& tensor, bool is_big_endian) {
  if (!is_big_endian && sizeof(Stored) == sizeof(Wide)) return;
  auto* bytes = static_cast<std::byte*>(tensor.output_bytes());
  for (size_t i = tensor.numel(); i-- > 0;) {  // Backwards, since the elements may grow.
    std::byte* element = bytes + i * sizeof(Stored);
    if (is_big_endian) std::reverse(element, element + sizeof(Stored));
    Stored stored = 0;
    std::memcpy(&stored, element, sizeof stored);
    const Wide wide = stored;
    std::memcpy(bytes + i * sizeof wide, &wide, sizeof wide);
  }
}

void decode_npy(const Tensor& tensor, const NpyHeader& header) {
  const bool grows = header.element_bytes < size_of(header.dtype);
  if (header.dtype == DType::boolean) {
    // C++ allows a bool no other bytes than 0 and 1.
    auto* bytes = static_cast<uint8_t*>(tensor.output_bytes());
    std::transform(bytes, bytes + tensor.numel(), bytes, [](uint8_t byte) { return byte != 0; });
  } else if (header.element_bytes == 2) {
    (grows ? decode_npy_elements<uint16_t, uint32_t>
           : decode_npy_elements<uint16_t>)(tensor, header.is_big_endian);
  } else if (header.element_bytes == 4) {
    (grows ? decode_npy_elements<uint32_t, uint64_t>
           : decode_npy_elements<uint32_t>)(tensor, header.is_big_endian);
  } else if (header.element_bytes == 8) {
    decode_npy_elements<uint64_t>(tensor, header.is_big_endian);
  }
}

Tensor read_npy_data(auto& source, const NpyHeader& header) {
  const size_t expected = static_cast<size_t>(header.shape.numel()) * header.element_bytes;
  const auto fail_short = [&](const auto& held) {
    source.fail(fmt::format("is cut off: shape {} needs {} bytes after the header, and it holds {}",
                            header.shape, expected, held));
  };
  if (const auto held = source.shortfall(expected)) fail_short(*held);

  Shape stored = header.shape;
  std::vector<int> axes(stored.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (header.is_fortran_order) std::ranges::reverse(axes);
  for (int axis = 0; axis < stored.rank(); ++axis) stored[axis] = header.shape[axes[axis]];
  const Tensor tensor = Tensor::empty(stored, header.dtype, Device::cpu());
  if (const size_t got = source.read(tensor.output_bytes(), expected); got < expected)
    fail_short(got);
  if (char extra = 0; source.read(&extra, 1) != 0) {
    source.fail(
        fmt::format("holds more than the {} bytes that its shape {} needs; were several arrays "
                    "saved to it, or was it transferred as text?",
                    expected, header.shape));
  }
  decode_npy(tensor, header);
  if (header.is_unsigned && header.element_bytes == 8) {
    const auto* first = tensor.data<int64_t>();
    const auto* last = first + tensor.numel();
    if (const auto* big = std::find_if(first, last, [](int64_t x) { return x < 0; }); big != last) {
      source.fail(fmt::format("holds the uint64 {}, which is out of the range of i64",
                              static_cast<uint64_t>(*big)));
    }
  }
  return header.is_fortran_order ? tensor.permute(axes).contiguous() : tensor;
}

// Folders and the notes that macOS adds, when someone has zipped the arrays again.
bool is_archivers_clutter(const ZipEntry& entry) {
  return entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/") ||
         entry.name.ends_with(".DS_Store");
}

std::string array_name_of(const ZipEntry& entry) {
  return entry.name.substr(
      0, entry.name.size() - (entry.name.ends_with(kNpyEnding) ? kNpyEnding.size() : 0));
}

void keep_named_arrays(const InputFile& file, std::vector<ZipEntry>& entries,
                       const std::vector<std::string>& names) {
  std::set<std::string> held;
  for (const ZipEntry& entry : entries) held.insert(array_name_of(entry));
  for (const std::string& name : names) {
    if (held.contains(name)) continue;
    file.fail(fmt::format("has no array '{}'; it has '{}'", shortened(name),
                          shortened(joined({held.begin(), held.end()}, "', '"))));
  }
  const std::set<std::string> wanted(names.begin(), names.end());
  std::erase_if(entries,
                [&](const ZipEntry& entry) { return !wanted.contains(array_name_of(entry)); });
}

std::map<std::string, Tensor> read_npz(const std::string& path,
                                       const std::vector<std::string>* names) {
  InputFile file("load_npz", path);
  std::vector<ZipEntry> entries = read_zip_directory(file);
  std::erase_if(entries, is_archivers_clutter);
  if (names != nullptr) keep_named_arrays(file, entries, *names);
  double bytes = 0;
  for (const ZipEntry& entry : entries) bytes += static_cast<double>(entry.bytes);
  require_modest_unpacking(file, bytes);

  std::map<std::string, Tensor> tensors;
  for (const ZipEntry& entry : entries) {
    ZipMember member(file, entry);
    if (!takes_npy_mark(member)) {
      member.fail(entry.name.ends_with(".pkl")
                      ? "is a pickle, as in PyTorch's own format; convert the file"
                      : "is not in NumPy's format; to pass over it, give the names to load");
    }
    if (!tensors.emplace(array_name_of(entry), read_npy_data(member, read_npy_header(member)))
             .second)
      member.fail("is there twice");
  }
  return tensors;
}

void require_npy_tensor(const char* op, const std::string& what, const Tensor& tensor) {
  if (!tensor.defined()) fail("{}: {} is undefined", op, what);
  if (is_stand_in(tensor))
    fail("{}: {} stands for a distributed table; use a Checkpoint", op, what);
  if (tensor.dtype() == DType::bf16)
    fail("{}: {} is bf16, which NumPy lacks; convert it by to(DType::f32), which is exact", op,
         what);
}

// The bytes of its file.
struct NpyParts {
  explicit NpyParts(const Tensor& tensor)
      : header(encode_npy_header(tensor.shape(), tensor.dtype())),
        packed(tensor.to(Device::cpu()).contiguous()) {}

  std::vector<std::string_view> views() const {
    return {header, {static_cast<const char*>(packed.raw_data()), bytes_of(packed)}};
  }

  std::string header;
  Tensor packed;
};

}  // namespace
}  // namespace reel::detail

namespace reel::io {

Tensor load_npy(const std::string& path) {
  detail::InputFile file("load_npy", path);
  if (file.is_empty()) file.fail("is empty");
  if (!detail::takes_npy_mark(file))
    file.fail(fmt::format("is not an .npy file{}", detail::guess_other_format(file)));
  const detail::NpyHeader header = detail::read_npy_header(file);
  if (file.is_gzip()) {
    detail::require_modest_unpacking(file, static_cast<double>(header.shape.numel()) *
                                               static_cast<double>(header.element_bytes));
  }
  return detail::read_npy_data(file, header);
}

void save_npy(const std::string& path, const Tensor& tensor) {
  detail::require_npy_tensor("save_npy", "the tensor", tensor);
  const detail::NpyParts parts(tensor);
  detail::AtomicFile file("save_npy", path);
  for (const std::string_view part : parts.views()) file.write(part.data(), part.size());
  file.commit();
}

std::map<std::string, Tensor> load_npz(const std::string& path) {
  return detail::read_npz(path, nullptr);
}

std::map<std::string, Tensor> load_npz(const std::string& path,
                                       const std::vector<std::string>& names) {
  return detail::read_npz(path, &names);
}

void save_npz(const std::string& path, const std::map<std::string, Tensor>& tensors,
              const NpzOptions& options) {
  for (const auto& [name, tensor] : tensors)
    detail::require_npy_tensor("save_npz", fmt::format("'{}'", detail::shortened(name)), tensor);
  detail::ZipWriter archive("save_npz", path, options.compressed);
  for (const auto& [name, tensor] : tensors)
    archive.add(name + std::string(detail::kNpyEnding), detail::NpyParts(tensor).views());
  archive.commit();
}

}  // namespace reel::io
