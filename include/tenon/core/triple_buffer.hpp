// Hands values to a thread that must never wait.
#pragma once

#include <pthread.h>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// One thread at a time reads, with no lock and without freeing anything; any others replace the
/// value. The reader and the writers each own a slot, and trade it for the third.
template <class T> class TripleBuffer {
public:
  TripleBuffer() = default;
  TripleBuffer(TripleBuffer&& other) noexcept { *this = static_cast<TripleBuffer&&>(other); }
  TripleBuffer& operator=(TripleBuffer&& other) noexcept {
    for (int i = 0; i < slot_count; ++i) slots_[i] = static_cast<T&&>(other.slots_[i]);
    read_ = other.read_;
    traded_ = other.traded_;
    spare_ = other.spare_;
    newest_ = other.newest_;
    return *this;
  }
  ~TripleBuffer() = default;

  /// The newest value. It stays as it is until the next call.
  TENON_INLINE const T& read() {
    if ((__atomic_load_n(&traded_, __ATOMIC_RELAXED) & unread) != 0) [[unlikely]]
      read_ = __atomic_exchange_n(&traded_, read_, __ATOMIC_ACQ_REL) & ~unread;
    return slots_[read_];
  }

  /// A copy of it, for any thread that may wait.
  T newest() const {
    const Lock lock(writers_);
    return slots_[newest_];
  }

  /// Replaces the value by `change(value)`, unless that throws.
  template <class Change> void update(const Change& change) {
    const Lock lock(writers_);
    // What the reader has given back is freed first, so that there are never three values.
    if (const int traded = __atomic_load_n(&traded_, __ATOMIC_ACQUIRE); (traded & unread) == 0)
      slots_[traded] = {};
    slots_[spare_] = change(static_cast<const T&>(slots_[newest_]));
    newest_ = spare_;
    spare_ = __atomic_exchange_n(&traded_, spare_ | unread, __ATOMIC_ACQ_REL) & ~unread;
    slots_[spare_] = {};
  }

private:
  /// <mutex> would add to the compile time of every declared model.
  class Lock {
  public:
    explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { pthread_mutex_unlock(&mutex_); }

  private:
    pthread_mutex_t& mutex_;
  };

  static constexpr int slot_count = 3;
  static constexpr int unread = 4; ///< a flag beside the number of the traded slot

  T slots_[slot_count] = {};
  int read_ = 0;
  int traded_ = 1;
  int spare_ = 2;
  int newest_ = 0;
  mutable pthread_mutex_t writers_ = PTHREAD_MUTEX_INITIALIZER;
};

} // namespace tenon::inline TENON_ABI::detail
