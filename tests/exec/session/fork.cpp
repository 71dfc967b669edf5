// A pool that a child process inherits has none of its threads.
#include <atomic>
#include <memory>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <doctest/doctest.h>

#include <tenon/core/thread_pool.hpp>

using namespace tenon;

TEST_CASE("after fork, a pool works on all its threads and can be destroyed") {
  for (const bool is_used : {false, true}) {
    auto pool = std::make_unique<ThreadPool>(2);
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      std::atomic<int> arrived = 0;
      detail::Workers{pool.get()}.run(is_used ? 2 : 0, [&](Index /*task*/, std::byte* /*scratch*/) {
        for (++arrived; arrived < 2;) std::this_thread::yield();
      });
      pool.reset();
      _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
  }
}
