// Aligned, reference-counted memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <tenon/core/memory_limit.hpp>

namespace tenon::inline TENON_ISA::detail {

/// A cache line, and the widest vector.
inline constexpr Index buffer_alignment = 64;

/// Uninitialised bytes shared by all copies. An empty one is a literal value, which lets a `Graph`
/// hold weights at run time and still be built during compilation.
class Buffer {
public:
  constexpr Buffer() = default;

  explicit Buffer(Index bytes) {
    const auto total = static_cast<std::size_t>(bytes + buffer_alignment);
    reserve_memory(bytes);
    void* memory = ::operator new(total, alignment_for(bytes), std::nothrow);
    if (memory == nullptr) {
      release_memory(bytes);
      fail("out of memory: ", bytes, " bytes were needed");
    }
#ifdef __linux__
    // Streaming large weights through 4 kB pages is limited by the TLB.
    if (bytes >= huge_page) madvise(memory, total / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    header_ = new (memory) Header{1, bytes};
  }

  constexpr Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) header_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  constexpr Buffer(Buffer&& other) noexcept : header_(other.header_) { other.header_ = nullptr; }
  constexpr Buffer& operator=(Buffer other) noexcept {
    Header* const previous = header_;
    header_ = other.header_;
    other.header_ = previous;
    return *this;
  }
  constexpr ~Buffer() {
    if (header_ != nullptr) release();
  }

  constexpr explicit operator bool() const { return header_ != nullptr; }
  std::byte* data() const {
    return header_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(header_) + buffer_alignment;
  }
  Index size() const { return header_ == nullptr ? 0 : header_->bytes; }
  bool is_shared() const {
    return header_ != nullptr && header_->owners.load(std::memory_order_acquire) > 1;
  }

private:
  struct Header {
    std::atomic<Index> owners;
    Index bytes;
  };

  static constexpr Index huge_page = Index{2} << 20;

  static std::align_val_t alignment_for(Index bytes) {
    return static_cast<std::align_val_t>(bytes >= huge_page ? huge_page : buffer_alignment);
  }

  [[gnu::noinline]] void release() {
    if (header_->owners.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    release_memory(header_->bytes);
    ::operator delete(header_, alignment_for(header_->bytes));
  }

  Header* header_ = nullptr;
};

} // namespace tenon::inline TENON_ISA::detail
