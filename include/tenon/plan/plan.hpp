// A plan: the kernels that compute a graph with static shapes, and the memory they use. It is
// derived from the graph and never fed back into it.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/ir/graph.hpp>
#include <tenon/kernels/common/status.hpp>
#include <tenon/plan/kernel_choice.hpp>

namespace tenon::inline TENON_ABI::detail {

/// One piece of memory. Planning ends by giving each its place.
struct Storage {
  enum class Space : std::uint8_t {
    input,    ///< the caller's; `position` is the number of the input
    output,   ///< the caller's; `position` is the number of the output
    param,    ///< a weight as it was given; `position` is the number of the parameter
    literal,  ///< at `position` in the plan's literals
    arena,    ///< at `position` in the arena, while it is needed
    constant, ///< written by the prologue and kept; at `position` if all are in one block
    prologue, ///< at `position` in the prologue's own arena
  };

  Space space = Space::arena;
  Index bytes = 0;
  Index position = 0;
  Hash key = 0;           ///< constants with equal keys hold equal bytes, in any plan of one model
  Index host_output = -1; ///< if not -1, it lies in that output, which is written only later
};

inline constexpr Index no_storage = -1;

/// A kernel's operand. One that it has no use for has `no_storage` and arrives as null.
struct Address {
  Index storage = no_storage;
  Index offset = 0; ///< in bytes
};

/// What a kernel is given. A kernel, to the plan, is a type with
///
///     using Spec = ...;                 // a literal type
///     static constexpr std::string_view name = "...";
///     template <class Holder> static Status run(Holder, const Arguments&);
///
/// A `run` that calls a loop of kernels/ is defined in exec/step_bindings.hpp. See
/// kernels/common/spec.hpp for holders.
struct Arguments {
  void* const* operands; ///< those read, then those written
  const Workers& workers;

  template <class T> T* at(Index i) const { return static_cast<T*>(operands[i]); }
};

/// Owns the spec of any kernel.
class AnySpec {
public:
  constexpr AnySpec() = default;
  template <class Spec> static constexpr AnySpec of(const Spec& spec) {
    AnySpec any;
    any.held_ = new Held<Spec>(spec);
    return any;
  }
  constexpr AnySpec(AnySpec&& other) noexcept : held_(other.held_) { other.held_ = nullptr; }
  constexpr AnySpec& operator=(AnySpec&& other) noexcept {
    Base* const previous = held_;
    held_ = other.held_;
    other.held_ = previous;
    return *this;
  }
  constexpr ~AnySpec() { delete held_; }

  template <class Spec> constexpr const Spec& as() const {
    return static_cast<const Held<Spec>*>(held_)->spec;
  }

private:
  // GCC 12 cannot use a defaulted virtual destructor during compilation.
  struct Base {
    constexpr virtual ~Base() {} // NOLINT(modernize-use-equals-default)
  };
  template <class Spec> struct Held final : Base {
    constexpr explicit Held(const Spec& value) : spec(value) {}
    constexpr ~Held() override {} // NOLINT(modernize-use-equals-default)
    Spec spec;
  };

  Base* held_ = nullptr;
};

template <class Kernel> inline constexpr Hash kernel_id = hash_text(Kernel::name);

template <class... Kernels> struct KernelList {
  static constexpr int size = sizeof...(Kernels);

  /// The position of the kernel with that id.
  static constexpr int find(Hash id) {
    constexpr Hash ids[] = {kernel_id<Kernels>...};
    int position = 0;
    while (ids[position] != id) ++position;
    return position;
  }
};

struct Step {
  Hash kernel = 0;
  std::string_view kernel_name;
  AnySpec spec;
  Vec<Address> operands;
  Index reads = 0;            ///< how many of the operands
  Index overwrites = -1;      ///< a read operand whose memory the first written one may take over
  unsigned aligned_reads = 0; ///< see `StepDetails`
  Index flops = 0;
  Index bytes = 0; ///< read and written
  std::string_view op;
  Text node_name;
  Text layer;          ///< see `layer_signature`; a plan made during compilation has none
  KernelChoice choice; ///< its layer's, with the algorithm and the sizes that were taken
};

struct Plan {
  /// Depends only on weights and literals, so it runs when they are bound, not on every call.
  Vec<Step> prologue;
  Vec<Step> steps;
  Vec<Storage> storages;
  Vec<unsigned char> literals;
  bool borrows_outputs = false; ///< see `Storage::host_output`
  Index arena_bytes = 0;
  Index constant_bytes = 0;
  Index prologue_bytes = 0;
  Index scratch_bytes = 0; ///< for each thread

  constexpr Index flops() const {
    Index total = 0;
    for (const Step& step : steps) total += step.flops;
    return total;
  }
};

} // namespace tenon::inline TENON_ABI::detail
