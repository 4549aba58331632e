#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include <reel/autograd/variable.h>

// How parameters are cut into blocks, and which server gets each.
namespace reel::dist {

/// How blocks are dealt to servers.
enum class Placement {
  balanced,     ///< So that the servers hold about equal bytes.
  round_robin,  ///< Each block goes to the server after the last one's.
};

/// For a Plan.
struct SlicingOptions {
  /// A parameter gets one block for each of this many elements, up to one for each server.
  int64_t min_block_size = 8192;
  /// No server gets two blocks of one parameter either way.
  Placement placement = Placement::balanced;
};

/// Whole rows of a parameter.
struct Block {
  std::string name;      ///< NAME.block0, NAME.block1 and so on; or NAME if it is the only one.
  int64_t offset, size;  ///< In elements.
  int server;            ///< Counted from 0, whatever its rank.
};

/// Which server holds which rows. A server has at most one block of each parameter. Making one
/// involves no other process.
class Plan {
 public:
  /// Throws unless there is a server, and `min_block_size` is positive.
  explicit Plan(int servers, const SlicingOptions& options = {});

  /// Cuts and places more parameters; earlier blocks stay where they are. A parameter that is in
  /// `kept_whole` too gets one block.
  void add(const std::vector<Variable>& params, const std::vector<Variable>& kept_whole = {});

  /// As many as it was made with.
  int servers() const { return static_cast<int>(bytes_.size()); }
  /// The parameters so far.
  size_t size() const { return blocks_.size(); }
  /// By ascending offset. Parameters count from 0 in the order added. Throws for one that it lacks.
  const std::vector<Block>& blocks_of(size_t parameter) const;
  /// Of its blocks, without the slots that go with them.
  int64_t bytes_on(int server) const;

 private:
  std::vector<int> next_servers(size_t count);

  SlicingOptions options_;
  std::vector<std::vector<Block>> blocks_;
  std::vector<int64_t> bytes_;
  int next_in_turn_ = 0;
};

/// Each server's bytes and blocks.
std::string to_string(const Plan& plan);
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace reel::dist
