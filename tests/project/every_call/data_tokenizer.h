#pragma once

#include <reel/data/tokenizer.h>

#include "yields.h"

namespace data_tokenizer_calls {

using namespace reel;

[[gnu::used]] inline void tokenizers(const std::string& path, std::string_view text) {
  const data::Tokenizer tokenizer(path);
  data::Tokenizer copy = tokenizer;
  copy = data::Tokenizer::from_json(text);
  const data::EncodeOptions plain{.add_special_tokens = false, .split_special_tokens = true};
  yields<std::vector<int64_t>>(tokenizer.encode("Hello"), copy.encode(text, plain));
  const data::DecodeOptions skipping{.skip_special_tokens = true};
  yields<std::string>(tokenizer.decode({1, 2}), tokenizer.decode(tokenizer.encode(text), skipping));
  yields<bool>(tokenizer.contains("<|im_end|>"));
  yields<int64_t>(tokenizer.id_of("<|im_end|>"), tokenizer.size());
}

}  // namespace data_tokenizer_calls
