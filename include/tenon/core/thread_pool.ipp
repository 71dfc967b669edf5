#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include <pthread.h>

#include <tenon/core/error.hpp>
#include <tenon/core/system/float_control.hpp>
#include <tenon/core/system/stop_signals.hpp>
#include <tenon/core/thread_pool.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

class PoolThreads {
public:
  using Task = TaskRunner::Task;

  /// Delegates, so that the threads already started are stopped if a later one cannot start.
  explicit PoolThreads(int count)
      : PoolThreads(count, std::make_unique<Share[]>(static_cast<std::size_t>(count))) {
    start_helpers();
  }

  PoolThreads(const PoolThreads&) = delete;
  PoolThreads& operator=(const PoolThreads&) = delete;

  ~PoolThreads() {
    if (process_ != this_process()) abandon_helpers();
    state_.store(stopping);
    wake_helpers();
    for (std::thread& helper : helpers_) helper.join();
  }

  void dispatch(Index count, Task task, const void* closure) {
    const int process = this_process();
    if (threads_ == 1 || busy_in_.exchange(process, std::memory_order_acquire) == process) {
      for (Index i = 0; i < count; ++i) task(closure, i, 0);
      return;
    }
    if (process_ != process) [[unlikely]] {
      abandon_helpers();
      start_helpers();
    }
    for (int worker = 0; worker < threads_; ++worker) {
      shares_[worker].next.store(ceil_div(count * worker, threads_), std::memory_order_relaxed);
      shares_[worker].end = ceil_div(count * (worker + 1), threads_);
    }
    task_ = task;
    closure_ = closure;
    float_control_ = read_float_control();
    state_.fetch_add(one_job + open);
    if (sleepers_.load() > 0) wake_helpers();
    work(0);

    // Every task is taken. A helper that has not yet joined is not waited for.
    state_.fetch_sub(open, std::memory_order_relaxed);
    for (int spins = 0; (state_.load(std::memory_order_acquire) & inside_mask) != 0;) relax(spins);
    busy_in_.store(0, std::memory_order_release);
  }

private:
  /// The tasks that one worker starts on. They are the same from call to call, so that the data
  /// that a worker wrote in one kernel is in its own cache for the next.
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  // The state holds the job's number, two flags, and how many helpers are inside the job.
  static constexpr std::uint64_t inside_mask = 0xFFFF;
  static constexpr std::uint64_t open = 1U << 16U;
  static constexpr std::uint64_t stopping = 1U << 17U;
  static constexpr std::uint64_t one_job = 1U << 18U;

  /// Long enough to bridge a model's serial steps.
  static constexpr std::chrono::microseconds spin_time{1000};
  static constexpr int spins_between_yields = 512;

  PoolThreads(int count, std::unique_ptr<Share[]> shares)
      : threads_(count), shares_(std::move(shares)) {}

  /// A positive number that is greater in the child of a `fork`, and quicker to ask than `getpid`.
  /// Each shared library may count for itself, so a pool keeps to the counter that it began with.
  static const std::atomic<int>& process_counter() {
    static std::atomic<int> counter = 1;
    [[maybe_unused]] static const int status = pthread_atfork(nullptr, nullptr, [] { ++counter; });
    return counter;
  }

  int this_process() const { return process_counter_.load(std::memory_order_relaxed); }

  void start_helpers() {
    for (int worker = 1; worker < threads_; ++worker)
      helpers_.emplace_back([this, worker] {
        // These are for the program's own threads, which hold them back while a file is replaced.
        block_stop_signals();
        serve(worker);
      });
  }

  /// A child has none of its parent's threads, so they can be neither joined nor detached.
  void abandon_helpers() {
    for (std::thread& helper : helpers_) std::construct_at(&helper);
    helpers_.clear();
    state_.store(0);
    sleepers_.store(0);
    process_ = this_process();
  }

  /// Returns whether it gave the processor up, which it does in case others are waiting for it.
  static bool relax(int& spins) {
#ifdef __aarch64__
    asm volatile("yield");
#else
    __builtin_ia32_pause();
#endif
    if (++spins < spins_between_yields) return false;
    spins = 0;
    std::this_thread::yield();
    return true;
  }

  /// Runs the worker's own share, then what is left of the others'.
  void work(int worker) {
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(worker + i) % threads_];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) task_(closure_, task, worker);
      }
    }
  }

  void serve(int worker) {
    for (std::uint64_t job = 0;;) {
      std::uint64_t state = await_job_after(job);
      if ((state & stopping) != 0) return;
      const bool is_open = (state & open) != 0;
      if (is_open && !state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire))
        continue;
      job = state / one_job;
      if (!is_open) continue;
      write_float_control(float_control_);
      work(worker);
      state_.fetch_sub(1, std::memory_order_release);
    }
  }

  std::uint64_t await_job_after(std::uint64_t job) {
    const auto is_news = [job](std::uint64_t state) {
      return state / one_job != job || (state & stopping) != 0;
    };
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    for (int spins = 0;;) {
      const std::uint64_t state = state_.load(std::memory_order_relaxed);
      if (is_news(state)) return state;
      if (!relax(spins) || std::chrono::steady_clock::now() < deadline) continue;
      const int alarm = alarm_.load();
      sleepers_.fetch_add(1);
      if (!is_news(state_.load())) alarm_.wait(alarm);
      sleepers_.fetch_sub(1);
    }
  }

  void wake_helpers() {
    alarm_.fetch_add(1);
    alarm_.notify_all();
  }

  int threads_;
  std::unique_ptr<Share[]> shares_;
  std::vector<std::thread> helpers_;
  const std::atomic<int>& process_counter_ = process_counter();
  int process_ = this_process(); ///< in which the helpers live
  /// The process that is running a job, or 0. A job that `fork` cut short does not count.
  alignas(64) std::atomic<int> busy_in_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<int> alarm_{0};
  alignas(64) std::atomic<std::uint64_t> state_{0};
  Task task_ = nullptr;
  const void* closure_ = nullptr;
  FloatControl float_control_ = 0;
};

} // namespace detail

TENON_DECL ThreadPool::ThreadPool(int count) {
  if (count < 1 || count > max_threads)
    detail::fail(ErrorKind::bad_input, "the number of threads must be from 1 to ", max_threads,
                 ", not ", count);
  own_ = std::make_unique<detail::PoolThreads>(count);
  threads = count;
  run = [](TaskRunner& self, Index tasks, Task task, const void* closure) {
    static_cast<ThreadPool&>(self).own_->dispatch(tasks, task, closure);
  };
}

TENON_DECL ThreadPool::~ThreadPool() = default;

} // namespace tenon::inline TENON_ABI
