// How a kernel reports bad data. Its caller knows the node, and makes the error.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

enum class Status : std::uint8_t { ok, division_by_zero, index_out_of_range, unsupported_type };

constexpr const char* describe(Status status) {
  switch (status) {
  case Status::division_by_zero: return "integer division by zero";
  case Status::index_out_of_range: return "an index is out of range";
  case Status::unsupported_type: return "its kernel does not take this element type";
  case Status::ok: break;
  }
  return "no error";
}

/// A status that any worker may set, to be read once all are done.
class SharedStatus {
public:
  void report(Status status) {
    if (status != Status::ok) __atomic_store(&status_, &status, __ATOMIC_RELAXED);
  }
  Status get() const { return status_; }

private:
  Status status_ = Status::ok;
};

} // namespace tenon::inline TENON_ABI::detail
