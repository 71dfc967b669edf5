// Counts this thread's allocations and locks, by standing in for the functions that make them.
#pragma once

namespace support {

long allocations_and_locks();

} // namespace support
