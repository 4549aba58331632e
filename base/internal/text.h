#pragma once

#include <string>
#include <typeinfo>
#include <vector>

namespace reel::detail {

std::string joined(const std::vector<std::string>& items, const char* separator);

/// For a message: its first 200 bytes or so, and "..." if it has more.
std::string shortened(const std::string& text);

/// As it is written in C++.
std::string name_of(const std::type_info& type);
/// Likewise without namespaces and template arguments.
std::string plain_name_of(const std::type_info& type);

bool is_utf8(const std::string& text);

/// Users' text as a quoted string. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

/// Likewise for a label in Graphviz's DOT. Line breaks stay, and other control characters become
/// spaces.
std::string dot_string(const std::string& text);

}  // namespace reel::detail
