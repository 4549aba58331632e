#pragma once

#include <typeinfo>
#include <utility>

#include <reel/base/ref.h>

// What `Variable::set_property` stores. It is in a public header because that is a template.
namespace reel::detail {

struct AnyProperty : RefCounted {
  virtual ~AnyProperty() = default;
  static void destroy(AnyProperty* property) noexcept { delete property; }
  virtual const std::type_info& type() const = 0;
};

template <class T>
struct PropertyOf final : AnyProperty {
  explicit PropertyOf(T&& initial) : value(std::move(initial)) {}
  const std::type_info& type() const override { return typeid(T); }

  T value;
};

using Property = Ref<AnyProperty>;

}  // namespace reel::detail
