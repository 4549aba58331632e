#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace reel::detail {

struct TokenTextHash : std::hash<std::string_view> {
  using is_transparent = void;
};
/// A map that is searched by a view, without a copy.
template <class Value>
using ByTokenText = std::unordered_map<std::string, Value, TokenTextHash, std::equal_to<>>;

/// The tokens that words are made of, and the merges that lead from bytes to them.
class BytePairs {
 public:
  static constexpr int32_t kNoToken = -1;

  BytePairs() { of_byte_.fill(kNoToken); }

  void add_token(const std::string& bytes, int32_t id);
  /// It comes after those added before. A pair that is added again moves to the later place.
  void add_merge(int32_t left, int32_t right, int32_t result);
  /// From now on, a word that is a token is that token, wherever the merges would lead.
  void prefer_whole_words() { prefers_whole_words_ = true; }

  int32_t id_of(std::string_view bytes) const;
  bool has_every_byte() const;

  /// Encodes words for one thread. It remembers short ones, since most of a text repeats.
  class Encoder {
   public:
    explicit Encoder(const BytePairs& pairs) : pairs_(pairs) {}

    /// Between calls, `ids` may only grow.
    void append(std::string_view word, std::vector<int64_t>& ids);

   private:
    struct Piece {
      int32_t id;
      int64_t before, after;
    };
    struct Candidate {
      int32_t rank;
      int64_t place;
    };
    struct Run {
      size_t begin, end;
    };

    void append_merged(std::string_view word, std::vector<int64_t>& ids);

    const BytePairs& pairs_;
    ByTokenText<Run> seen_;
    std::vector<Piece> pieces_;
    std::vector<Candidate> heap_;
  };

 private:
  struct Merge {
    int32_t rank, result;
  };

  const Merge* merge_of(int32_t left, int32_t right) const;

  ByTokenText<int32_t> ids_;
  std::array<int32_t, 256> of_byte_{};
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t next_rank_ = 0;
  bool prefers_whole_words_ = false;
};

}  // namespace reel::detail
