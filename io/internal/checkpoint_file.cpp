#include <reel/io/internal/checkpoint_file.h>

#include <zlib.h>

#include <set>
#include <string_view>

#include <reel/base/internal/fail.h>
#include <reel/base/internal/text.h>

namespace reel::detail {
namespace {

constexpr const char* kVersionKey = "reel.format";
constexpr const char* kVersion = "1";
constexpr const char* kHeaderChecksumKey = "reel.header_crc32";
constexpr std::string_view kChecksumPrefix = "reel.crc32:";
constexpr std::string_view kAliasPrefix = "reel.alias:";

class Checksum {
 public:
  Checksum& add(const void* data, size_t bytes) {
    if (bytes > 0) crc_ = crc32_z(crc_, static_cast<const Bytef*>(data), bytes);
    return *this;
  }
  std::string text() const { return fmt::format("{:08x}", crc_); }

 private:
  uLong crc_ = 0;
};

std::string checksum(const std::string& name, const Tensor& tensor, const PieceSource& source) {
  Checksum sum;
  for_each_stretch(name, tensor, source,
                   [&](const void* data, size_t bytes) { sum.add(data, bytes); });
  return sum.text();
}

// Of what the header says and not of its bytes, so that other tools can write the file again.
std::string header_checksum(const NamedTensors& tensors, const io::Metadata& metadata) {
  std::string text;
  for (const auto& [name, tensor] : tensors) {
    text += fmt::format("{}\n{}\n{}\n", name, safetensors_name(tensor.dtype()), tensor.shape());
  }
  for (const auto& [key, value] : metadata) {
    if (key.starts_with("reel.") && key != kHeaderChecksumKey)
      text += fmt::format("{}\n{}\n", key, value);
  }
  return Checksum().add(text.data(), text.size()).text();
}

std::string value_of(const io::Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : found->second;
}

void require_known_version(const InputFile& file, const io::Metadata& metadata) {
  if (!metadata.contains(kVersionKey)) {
    file.fail(
        "is a safetensors file, but has no checkpoint format version; read it with "
        "load_safetensors, or give a model's weights to it by load_weights or load_state_dict");
  }
  if (const std::string& version = metadata.at(kVersionKey); version != kVersion) {
    file.fail(
        fmt::format("has checkpoint format '{}', and this Reel reads format {}; use a newer Reel",
                    shortened(version), kVersion));
  }
}

}  // namespace

std::optional<TensorIdentity> identity_of(const Tensor& tensor) {
  if (tensor.numel() == 0) return std::nullopt;
  std::vector<int64_t> layout(tensor.shape().begin(), tensor.shape().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  return TensorIdentity(tensor.raw_data(), tensor.dtype(), std::move(layout));
}

void write_checkpoint(const std::string& path, const NamedTensors& tensors,
                      const PieceSource& source) {
  NamedTensors stored;
  io::Metadata metadata{{kVersionKey, kVersion}};
  std::map<TensorIdentity, std::string> first_names;
  for (const auto& [name, tensor] : tensors) {
    const std::optional<TensorIdentity> identity = identity_of(tensor);
    const std::string& first = identity ? first_names.emplace(*identity, name).first->second : name;
    if (first == name) {
      stored[name] = tensor;
      metadata[std::string(kChecksumPrefix) + name] = checksum(name, tensor, source);
    } else {
      metadata[std::string(kAliasPrefix) + name] = first;
    }
  }
  metadata[kHeaderChecksumKey] = header_checksum(stored, metadata);
  write_safetensors("Checkpoint::save", path, stored, metadata, source);
}

NamedTensors read_checkpoint(InputFile& file, const NameFilter& is_left_out) {
  const SafetensorsHeader header = read_header(file);
  const io::Metadata& metadata = header.metadata;
  require_known_version(file, metadata);
  std::set<std::string> wanted_by_an_alias;
  for (const auto& [key, first] : metadata) {
    if (is_left_out && key.starts_with(kAliasPrefix) &&
        !is_left_out(key.substr(kAliasPrefix.size())))
      wanted_by_an_alias.insert(first);
  }
  std::map<std::string, Checksum> streamed;
  NamedTensors tensors = read_tensors(
      file, header,
      [&](const std::string& name) {
        return is_left_out && is_left_out(name) && !wanted_by_an_alias.contains(name);
      },
      [&](const std::string& name, const Piece& /*piece*/, const Tensor& rows) {
        streamed[name].add(rows.raw_data(), bytes_of(rows));
      });
  if (value_of(metadata, kHeaderChecksumKey) != header_checksum(tensors, metadata)) {
    file.fail("is damaged: its header does not match its checksum");
  }
  for (const auto& [name, tensor] : tensors) {
    const std::string sum =
        is_stand_in(tensor) ? streamed[name].text() : checksum(name, tensor, {});
    if (value_of(metadata, std::string(kChecksumPrefix) + name) != sum) {
      file.fail(fmt::format("is damaged: '{}' does not match its checksum", shortened(name)));
    }
  }
  for (const auto& [key, first] : metadata) {
    if (!key.starts_with(kAliasPrefix)) continue;
    const std::string name = key.substr(kAliasPrefix.size());
    if (!tensors.contains(first) || !tensors.emplace(name, tensors.at(first)).second) {
      file.fail(fmt::format("is damaged: '{}' cannot be another name of '{}'", shortened(name),
                            shortened(first)));
    }
  }
  return tensors;
}

}  // namespace reel::detail
