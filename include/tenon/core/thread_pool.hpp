// Threads that kernels can share their work among.
#pragma once

#include <memory>

#include <tenon/core/workers.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {
class PoolThreads;
}

/// The calling thread is one of the `count`. Running takes no lock and allocates nothing. Several
/// threads may call at once: one that finds the pool busy does its work alone. The threads round
/// and flush subnormal numbers as each job's caller does. After `fork`, the child's first job
/// starts them again.
///
///     ThreadPool pool(4);
///     Model<net> model(weights, &pool);
class ThreadPool : public detail::TaskRunner {
public:
  static constexpr int max_threads = 1024;

  TENON_DECL explicit ThreadPool(int count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  TENON_DECL ~ThreadPool();

private:
  std::unique_ptr<detail::PoolThreads> own_;
};

} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/core/thread_pool.ipp>
#endif
