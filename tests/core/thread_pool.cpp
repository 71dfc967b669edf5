#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/core/thread_pool.hpp>

using namespace tenon;

namespace {

/// Whether, over many calls, each task ran exactly once and no two shared a worker's scratch.
bool runs_each_task_once(ThreadPool& pool) {
  std::vector<std::byte> scratch(static_cast<std::size_t>(pool.threads));
  const detail::Workers workers{&pool, scratch.data(), 1};
  for (Index count = 0; count < 300; ++count) {
    std::vector<int> runs(static_cast<std::size_t>(count));
    workers.run(count, [&](Index task, std::byte* mine) {
      *mine = static_cast<std::byte>(task);
      if (task % 64 == 0) std::this_thread::yield();
      runs[static_cast<std::size_t>(task)] += *mine == static_cast<std::byte>(task) ? 1 : 2;
    });
    if (std::count(runs.begin(), runs.end(), 1) != count) return false;
  }
  return true;
}

} // namespace

TEST_CASE("a pool runs each task once") {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    CHECK(runs_each_task_once(pool));
  }
}

TEST_CASE("sleeping helpers wake to take part") {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  detail::Workers{&pool}.run(3, [&](Index /*task*/, std::byte* /*scratch*/) {
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  CHECK(arrived == 3);
}

TEST_CASE("two callers share a pool") {
  ThreadPool pool(2);
  bool other_is_right = false;
  std::thread other([&] { other_is_right = runs_each_task_once(pool); });
  CHECK(runs_each_task_once(pool));
  other.join();
  CHECK(other_is_right);
}

TEST_CASE("a pool needs a thread") {
  CHECK_THROWS_WITH(ThreadPool(0), "the number of threads must be from 1 to 1024, not 0");
}
