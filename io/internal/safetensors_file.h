#pragma once

#include <reel/autograd/internal/spread.h>
#include <reel/io/internal/safetensors_header.h>
#include <reel/tensor/internal/layout.h>

// What safetensors.h and checkpoints share. Errors name `op`.
namespace reel::detail {

using NamedTensors = std::map<std::string, Tensor>;

/// Gives the rows that a stand-in stands for.
using PieceSource = std::function<Tensor(const std::string& name, const Piece& piece)>;
using PieceSink =
    std::function<void(const std::string& name, const Piece& piece, const Tensor& rows)>;
using NameFilter = std::function<bool(const std::string& name)>;

/// Calls `take` on all of a tensor's bytes, in order.
void for_each_stretch(const std::string& name, const Tensor& tensor, const PieceSource& source,
                      FunctionRef<void(const void* data, size_t bytes)> take);

void write_safetensors(const char* op, const std::string& path, const NamedTensors& tensors,
                       const io::Metadata& metadata, const PieceSource& source = {});

/// Throws for one that Reel lacks.
DType dtype_of_entry(const InputFile& file, const SafetensorsHeader::Entry& entry);

/// How many bytes the tensors take. Throws unless their shapes fit their offsets, and these leave
/// no gap or overlap.
uint64_t checked_data_bytes(const InputFile& file, const SafetensorsHeader& header);
/// Throws unless the file ends that many bytes after `start`. It moves there.
void require_data_bytes(InputFile& file, uint64_t start, uint64_t expected);

/// Into a contiguous tensor on the CPU. Returns how many bytes it got.
size_t read_elements(InputFile& file, const Tensor& tensor);

/// The rest of a file, after `read_header`. Tensors that pass the filter go to the sink, and leave
/// stand-ins.
NamedTensors read_tensors(InputFile& file, const SafetensorsHeader& header,
                          const NameFilter& is_streamed = {}, const PieceSink& sink = {});

}  // namespace reel::detail
