// The memory of one stream's state. A run reads the current values and writes the next ones
// elsewhere, so one that fails changes nothing; `advance` then makes those current.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ir/text.hpp>

namespace tenon::inline TENON_ABI::detail {

struct StateSlot {
  Text name;
  DType dtype = DType::f32;
  Ints shape; ///< as declared
  Index axis = 0;
  Index new_steps = 0; ///< by how many a sliding window moves along `axis` in a run

  constexpr bool is_window() const { return new_steps != 0; }
};

class HeldState {
public:
  HeldState() = default;
  /// All zeros. An extent that is not fixed starts as 0.
  TENON_DECL explicit HeldState(Span<StateSlot> slots);
  TENON_DECL HeldState(const HeldState& other);
  HeldState(HeldState&&) noexcept = default;
  HeldState& operator=(const HeldState&) = delete;
  HeldState& operator=(HeldState&&) noexcept = default;
  ~HeldState() = default;

  Index size() const { return parts_.size(); }
  bool has_fixed_shapes() const { return has_fixed_shapes_; }

  /// Where the next run reads and writes a part, if the shapes are fixed.
  void* input(Index i) const { return parts_[i].input; }
  void* output(Index i) const { return parts_[i].output; }

  /// The same for any shapes. The run hands back what it made of each output with `put_output`.
  TENON_DECL Array input_array(Index i) const;
  TENON_DECL Array output_array(Index i) const;
  TENON_DECL void put_output(Index i, const Array& next);

  /// After a run, of whose `whole` steps the first `done` were real. It does not allocate.
  TENON_DECL void advance(Index done = 1, Index whole = 1);

  /// It allocates only for shapes that are not fixed.
  TENON_DECL void reset();

  /// Copies, in the shapes that were declared.
  TENON_DECL Weights values() const;
  TENON_DECL Array value(Index i) const;
  /// Takes a value for every part, or raises an `Error` and changes nothing.
  TENON_DECL void set_values(const Weights& values);

private:
  /// A window's steps are rows of `current`. Any other part trades `current` for `next`.
  struct Part {
    StateSlot slot;
    Array current = {};
    Array next = {};
    Index kept_bytes = 0; ///< of a window's history
    Index new_bytes = 0;
    Index start = 0; ///< of the history, in bytes
    std::byte* input = nullptr;
    std::byte* output = nullptr;

    TENON_DECL void locate();
    TENON_DECL void slide(Index bytes);
    TENON_DECL Array rows(Index more) const;
    TENON_DECL void exchange_rows(const Array& declared, bool is_storing) const;
  };

  Vec<Part> parts_;
  bool has_fixed_shapes_ = true;
};

} // namespace tenon::inline TENON_ABI::detail

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/exec/held_state.ipp>
#endif
