// A pool's threads follow their caller's floating-point mode.
#include <atomic>
#include <limits>
#include <optional>
#include <thread>

#include <doctest/doctest.h>

#include <tenon/core/flush_subnormals.hpp>
#include <tenon/core/thread_pool.hpp>

using namespace tenon;

namespace {

/// Each task waits for the other, so that both threads take one.
int threads_that_flush(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  std::atomic<int> flushing = 0;
  detail::Workers{&pool}.run(2, [&](Index /*task*/, std::byte* /*scratch*/) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
    const volatile float least = std::numeric_limits<float>::min();
    const volatile float half = least / 2;
    if (half == 0) ++flushing;
  });
  return flushing;
}

} // namespace

TEST_CASE("workers flush subnormals exactly when their caller does") {
  std::optional<ThreadPool> pool;
  {
    const FlushSubnormals flush;
    pool.emplace(2);
  }
  CHECK(threads_that_flush(*pool) == 0);
  {
    const FlushSubnormals flush;
    CHECK(threads_that_flush(*pool) == 2);
  }
  CHECK(threads_that_flush(*pool) == 0);
}
