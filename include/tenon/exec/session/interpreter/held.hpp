// A value in the interpreter: dense elements in a block that other values may share.
#pragma once

#include <memory>

#include <tenon/ops/loops.hpp>

namespace tenon::inline TENON_ABI::detail::interpreter {

struct Block {
  Array room;
  /// The end of what has been written, if the rest is room to append to.
  std::byte* written = nullptr;

  std::byte* begin() const { return static_cast<std::byte*>(room.data()); }
  Index bytes() const { return room.bytes(); }
};

inline std::shared_ptr<Block> new_block(Index bytes) {
  return std::make_shared<Block>(Block{Array::uninitialized(DType::u8, {bytes})});
}

/// Unlike assigning a list, it keeps the memory that `to` has.
inline void overwrite(Ints& to, IntSpan from) {
  to.resize(0);
  to.append(from);
}

/// Its type and shape outlast its elements.
struct Held {
  DType dtype = DType::f32;
  Ints shape;
  std::byte* data = nullptr;
  std::shared_ptr<Block> block; ///< null if the elements are someone else's

  Index size() const { return product(shape); }
  Index bytes() const { return size() * size_of(dtype); }
  ArrayView view() const { return {dtype, shape, data}; }
  Array borrowed() const { return Array::borrow(dtype, shape, data); }

  /// `array` must outlive the use of this.
  void refer_to(const Array& array) {
    dtype = array.dtype();
    overwrite(shape, array.shape());
    data = static_cast<std::byte*>(array.data());
    block.reset();
  }

  void own(Array array) {
    if (!array.is_sole_owner()) array = array.clone();
    refer_to(array);
    block = std::make_shared<Block>(Block{std::move(array)});
  }

  void share(const Held& other) {
    dtype = other.dtype;
    overwrite(shape, other.shape);
    point_into(other, 0);
  }

  void point_into(const Held& other, Index offset) {
    data = other.data + offset;
    block = other.block;
  }

  void point_at(std::shared_ptr<Block> whole) {
    block = std::move(whole);
    data = block->begin();
  }

  /// Returns where `more` bytes may be written after the first `bytes`. Other values that share the
  /// block end before that. The room doubles, so appending takes linear time in all.
  std::byte* extend(Index bytes, Index more) {
    const bool has_room = block != nullptr && block->written == data + bytes &&
                          block->begin() + block->bytes() - block->written >= more;
    if (!has_room) {
      std::shared_ptr<Block> larger = new_block(bytes + greater_of(bytes, more));
      if (bytes > 0) std::memcpy(larger->begin(), data, static_cast<std::size_t>(bytes));
      point_at(std::move(larger));
    }
    block->written = data + bytes + more;
    return data + bytes;
  }

  /// The same, and writes `other` there.
  void append(Index bytes, const Held& other) {
    if (const Index more = other.bytes(); more > 0)
      std::memcpy(extend(bytes, more), other.data, static_cast<std::size_t>(more));
  }
};

} // namespace tenon::inline TENON_ABI::detail::interpreter
