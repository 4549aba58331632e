#include <reel/data/tokenizer/byte_pairs.h>

#include <algorithm>

namespace reel::detail {
namespace {

constexpr size_t kLongestRememberedWord = 64;
constexpr size_t kMostRememberedWords = 1 << 17;

uint64_t token_pair_key(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

}  // namespace

void BytePairs::add_token(const std::string& bytes, int32_t id) {
  ids_[bytes] = id;
  if (bytes.size() == 1) of_byte_[static_cast<uint8_t>(bytes[0])] = id;
}

void BytePairs::add_merge(int32_t left, int32_t right, int32_t result) {
  merges_[token_pair_key(left, right)] = {next_rank_++, result};
}

int32_t BytePairs::id_of(std::string_view bytes) const {
  const auto found = ids_.find(bytes);
  return found == ids_.end() ? kNoToken : found->second;
}

bool BytePairs::has_every_byte() const {
  return std::find(of_byte_.begin(), of_byte_.end(), kNoToken) == of_byte_.end();
}

const BytePairs::Merge* BytePairs::merge_of(int32_t left, int32_t right) const {
  const auto found = merges_.find(token_pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

void BytePairs::Encoder::append(std::string_view word, std::vector<int64_t>& ids) {
  if (word.size() == 1) {
    const int32_t id = pairs_.of_byte_[static_cast<uint8_t>(word[0])];
    if (id != kNoToken) ids.push_back(id);
    return;
  }
  if (pairs_.prefers_whole_words_) {
    if (const int32_t id = pairs_.id_of(word); id != kNoToken) return ids.push_back(id);
  }
  if (const auto found = seen_.find(word); found != seen_.end()) {
    for (size_t i = found->second.begin; i < found->second.end; ++i) ids.push_back(ids[i]);
    return;
  }
  const size_t begin = ids.size();
  append_merged(word, ids);
  if (word.size() > kLongestRememberedWord) return;
  if (seen_.size() == kMostRememberedWords) seen_.clear();
  seen_.emplace(word, Run{begin, ids.size()});
}

// Joins the neighbours whose merge is listed first, and of equals the leftmost, until none is
// listed. The pieces are a linked list, and the merges that they allow wait in a heap.
void BytePairs::Encoder::append_merged(std::string_view word, std::vector<int64_t>& ids) {
  pieces_.clear();
  for (const char byte : word) {
    const int32_t id = pairs_.of_byte_[static_cast<uint8_t>(byte)];
    const int64_t place = std::ssize(pieces_);
    if (id != kNoToken) pieces_.push_back({id, place - 1, place + 1});
  }
  const int64_t end = std::ssize(pieces_);
  const auto merge_at = [&](int64_t place) -> const Merge* {
    if (place < 0 || pieces_[place].id == kNoToken || pieces_[place].after == end) return nullptr;
    return pairs_.merge_of(pieces_[place].id, pieces_[pieces_[place].after].id);
  };
  const auto is_later = [](const Candidate& a, const Candidate& b) {
    return a.rank != b.rank ? a.rank > b.rank : a.place > b.place;
  };
  const auto consider = [&](int64_t place) {
    const Merge* merge = merge_at(place);
    if (merge == nullptr) return;
    heap_.push_back({merge->rank, place});
    std::push_heap(heap_.begin(), heap_.end(), is_later);
  };
  for (int64_t place = 0; place < end; ++place) consider(place);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), is_later);
    const auto [rank, place] = heap_.back();
    heap_.pop_back();
    const Merge* merge = merge_at(place);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge took one of the two.
    Piece& first = pieces_[place];
    Piece& second = pieces_[first.after];
    first = {merge->result, first.before, second.after};
    second.id = kNoToken;
    if (first.after != end) pieces_[first.after].before = place;
    consider(first.before);
    consider(place);
  }
  for (int64_t place = 0; place < end; place = pieces_[place].after)
    ids.push_back(pieces_[place].id);
}

}  // namespace reel::detail
