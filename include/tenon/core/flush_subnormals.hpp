// Treats subnormal numbers as zero, which real-time code wants.
#pragma once

#include <tenon/core/system/float_control.hpp>

namespace tenon::inline TENON_ABI {

/// While it lives, this thread reads and writes subnormal numbers as zero, and so do the threads of
/// a pool while they work for it. A signal that fades away ends up among them, and many processors
/// then take a hundred times as long over each operation.
///
///     const FlushSubnormals flushing;
///     model(samples, filtered);
class FlushSubnormals {
public:
  FlushSubnormals() : scope_(detail::read_float_control() | detail::flush_bits) {}

private:
  detail::FloatControlScope scope_;
};

} // namespace tenon::inline TENON_ABI
