#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// It is in a public header because it is a base of nn::Module.
namespace reel {
class Variable;
}

namespace reel::detail {

/// A virtual base is laid out after all the members of the class that derives last.
struct HolderEnd {
  char mark = 0;
};

/// An object that holds variables by name, and knows the bytes that its derived class takes. C++
/// cannot list a class's members, but by their addresses a holder can tell what is one.
class Holder : protected virtual HolderEnd {
 public:
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;

  /// Marks each holder that a closure points into, which must then stay where it is.
  static void pin_captures(const void* closure, size_t bytes);
  /// Throws if `handle` is the member in which a holder first put a variable of its own.
  static void require_rebindable(const Variable& handle);
  /// Tells the holder, if `handle` is a member of one, that a new parameter or buffer is put there.
  static void note_first_place(const Variable& handle, const Variable& variable);

 protected:
  Holder();
  virtual ~Holder();

  /// Empty unless it holds that very variable.
  virtual std::string own_name_of(const Variable& variable) const = 0;
  virtual void keep_new_parameter(const Variable& param) = 0;

  /// The holders that are its members, or members of those.
  std::vector<Holder*> holders_within() const;
  /// Marks the other holders to which its bytes from there on point, as a vector's or a pointer's
  /// do.
  void mark_pointees(const void* from) const;
  bool is_pointed_to() const { return is_pointed_to_; }
  /// Whether a closure that it knows of points into it, or a std::function among its members to it.
  bool is_pinned() const;
  void inherit_pin(const Holder& original);
  /// Where the whole object's last member ends.
  const std::byte* end_of_members() const { return end_; }

 private:
  uint32_t offset_of(const Variable& member) const;
  static Holder* around(const void* address);
  std::vector<const void*> words() const;  // Its bytes, as the pointers that they may be.

  const std::byte* end_;
  bool is_captured_ = false;
  std::atomic<bool> is_pointed_to_ = false;
  Holder* outer_ = nullptr;  // Of which it is a member.
};

}  // namespace reel::detail
