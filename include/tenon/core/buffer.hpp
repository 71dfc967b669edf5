// Aligned, reference-counted memory.
#pragma once

#include <cstddef>
#include <cstring>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <tenon/core/memory_limit.hpp>

namespace tenon::inline TENON_ABI::detail {

/// A cache line, and the widest vector.
inline constexpr Index buffer_alignment = 64;

/// Returns the new count. Until a program starts a thread, that needs no locked instruction.
TENON_INLINE Index add_owners(Index& owners, Index change) {
#if __has_include(<sys/single_threaded.h>)
  if (__libc_single_threaded != 0) [[likely]]
    return owners += change;
#endif
  return __atomic_add_fetch(&owners, change, __ATOMIC_ACQ_REL);
}

/// Uninitialised bytes shared by all copies. An empty one is a literal value, which lets a `Graph`
/// hold weights at run time and still be built during compilation.
class Buffer {
public:
  constexpr Buffer() = default;

  [[gnu::noinline]] explicit Buffer(Index bytes) {
    const auto total = static_cast<std::size_t>(bytes + buffer_alignment);
    reserve_memory(bytes);
    // glibc does not reuse a large block that it has aligned itself, so each run of a model would
    // fault its large results in again.
    const std::size_t slack = bytes >= huge_page ? huge_page : 0;
    void* const block = slack == 0 ? ::operator new(total, block_alignment, std::nothrow)
                                   : ::operator new(total + slack, std::nothrow);
    if (block == nullptr) {
      release_memory(bytes);
      fail(ErrorKind::out_of_memory, "out of memory: ", bytes, " bytes were needed");
    }
    void* const memory = static_cast<std::byte*>(block) +
                         (slack == 0 ? 0 : slack - reinterpret_cast<std::uintptr_t>(block) % slack);
#ifdef __linux__
    // Streaming large weights through 4 kB pages is limited by the TLB.
    if (bytes >= huge_page) madvise(memory, total / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    header_ = new (memory) Header{1, bytes, block};
  }

  constexpr Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) add_owners(header_->owners, 1);
  }
  constexpr Buffer(Buffer&& other) noexcept : header_(other.header_) { other.header_ = nullptr; }
  constexpr Buffer& operator=(Buffer other) noexcept {
    Header* const previous = header_;
    header_ = other.header_;
    other.header_ = previous;
    return *this;
  }
  constexpr ~Buffer() {
    if (header_ != nullptr && add_owners(header_->owners, -1) == 0) release(header_);
  }

  constexpr explicit operator bool() const { return header_ != nullptr; }
  std::byte* data() const {
    return header_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(header_) + buffer_alignment;
  }
  Index size() const { return header_ == nullptr ? 0 : header_->bytes; }
  Buffer clone() const {
    Buffer copy(size());
    std::memcpy(copy.data(), data(), static_cast<std::size_t>(size()));
    return copy;
  }
  bool is_shared() const {
    return header_ != nullptr && __atomic_load_n(&header_->owners, __ATOMIC_ACQUIRE) > 1;
  }

private:
  struct Header {
    Index owners;
    Index bytes;
    void* block; ///< as it was allocated
  };

  static constexpr Index huge_page = Index{2} << 20;
  static constexpr auto block_alignment = static_cast<std::align_val_t>(buffer_alignment);

  [[gnu::noinline]] static void release(Header* header) {
    release_memory(header->bytes);
    if (header->bytes >= huge_page) ::operator delete(header->block);
    else ::operator delete(header->block, block_alignment);
  }

  Header* header_ = nullptr;
};

} // namespace tenon::inline TENON_ABI::detail
