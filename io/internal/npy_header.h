#pragma once

#include <string>
#include <string_view>

#include <reel/tensor/tensor.h>

// The start of an .npy file: a mark, a version, a length, and that much of a Python dict.
namespace reel::detail {

constexpr std::string_view kNpyMark = "\x93NUMPY";

struct NpyHeader {
  Shape shape;
  DType dtype;           ///< Of the tensor.
  size_t element_bytes;  ///< In the file. It is half the dtype's for uint16 and uint32.
  bool is_unsigned, is_big_endian, is_fortran_order;
};

/// From the dict. The words of its Error are to follow a file's name.
NpyHeader parse_npy_header(std::string_view text);

/// All that comes before the data, with the bytes that NumPy writes. The dtype is not bf16.
std::string encode_npy_header(const Shape& shape, DType dtype);

}  // namespace reel::detail
