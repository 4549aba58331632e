#pragma once

#include <optional>
#include <string>

#include <reel/autograd/internal/spread.h>
#include <reel/dist/internal/channel.h>

// The first message of a call: what the sender is doing, and the tensors that it has for the
// receiver. Small ones are in it, and the others follow.
namespace reel::detail {

enum class Intent : int64_t {
  call,
  follow,   ///< It joins whichever call the others make.
  notice,   ///< A call with no tensors, whose sender does not wait.
  failure,  ///< Likewise, and the text is its error.
  end,
};

struct Header {
  Intent intent;
  std::string text;
  int64_t riders = 0;  ///< How many of the last tensors are no part of the call.
};

/// Adds to `following` the tensors that are to follow: contiguous, and on the CPU or on `gpu`.
Words encode(const Header& header, const Parcel& parcel, std::optional<Device> gpu,
             Parcel& following);

Header header_in(const Words& words);
/// Adds to `following` those of the result that are yet to be filled.
Parcel parcel_in(const Words& words, std::optional<Device> gpu, Parcel& following);

}  // namespace reel::detail
