// Runs a plan that was made during compilation. Each kernel sees only its own spec, as a constant;
// the plan as a whole never reaches the program.
#pragma once

#include <tenon/exec/model/shared_call.hpp>
#include <tenon/exec/model/static_plan.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <int Position, class Kernels> struct KernelAt;
template <int Position, class First, class... Rest>
struct KernelAt<Position, KernelList<First, Rest...>>
    : KernelAt<Position - 1, KernelList<Rest...>> {};
template <class First, class... Rest> struct KernelAt<0, KernelList<First, Rest...>> {
  using Type = First;
};

/// The first `Size` items of a list, as the only part of it that the program holds.
template <class T, Index Size> struct Trimmed {
  alignas(greater_of<std::size_t>(alignof(T), 8)) T items[Size == 0 ? 1 : Size] = {};

  constexpr explicit Trimmed(const T* first) {
    for (Index i = 0; i < Size; ++i) items[i] = first[i];
  }
};

/// Small plans all have this much room, so that they are of one type.
inline constexpr Index least_plan_capacity = 16;

/// `Source::make_static_plan<Capacity>()` makes the plan; it is run again only if
/// `Source::capacity` is short. Spare room is cut off, as GCC without optimisation writes the whole
/// plan of a graph that is not `inline` into the program.
template <class Source> consteval auto fitted_plan() {
  constexpr auto attempt = Source::template make_static_plan<Source::capacity>();
  constexpr Index needed = greater_of(attempt.needed_capacity(), least_plan_capacity);
  if constexpr (needed > Source::capacity) return Source::template make_static_plan<needed>();
  else if constexpr (needed < Source::capacity) return attempt.template shrunk<needed>();
  else return attempt;
}

/// A step that is called from a table, so that it needs no code of its own.
struct ListedStep {
  SharedCall call;
  Index operands = 0;
  std::string_view op;
  bool one_thread = false;
};

/// `locations` has the operands of all the steps, and `operands` has room for those of any one.
TENON_KERNEL inline void run_listed(Span<ListedStep> steps, const Location* locations,
                                    const PlanMemory& memory, const void* literals,
                                    void** operands) {
  const Workers alone = memory.workers.alone();
  for (const ListedStep& step : steps) {
    for (Index i = 0; i < step.operands; ++i)
      operands[i] = address_at(*locations++, memory, literals);
    const Status status =
        step.call.run(step.call.spec, {operands, step.one_thread ? alone : memory.workers});
    if (status != Status::ok) fail(ErrorKind::bad_input, step.op, ": ", describe(status));
  }
}

template <class Source> struct StaticExecutor {
  static constexpr auto fitted = fitted_plan<Source>();
  static constexpr const auto& plan() { return fitted; }

  static constexpr Trimmed<unsigned char, plan().literals.size> literals{plan().literals.items};

  template <class Kernel, Index Number, bool Shares = false> struct SpecOf {
    static constexpr bool shares_code = Shares;
    static constexpr typename Kernel::Spec value = plan().template spec<Kernel>(Number);
  };

  static void run_prologue(const PlanMemory& memory) {
    keep_stores();
    run_range<0, plan().prologue_steps, false>(memory);
  }

  TENON_INLINE static void run(const PlanMemory& memory) {
    constexpr Index count = plan().steps.size - plan().prologue_steps;
    run_range<plan().prologue_steps, count, count <= most_inlined_steps>(memory);
    keep_stores();
  }

private:
  /// Inlining the steps of a small model lets values stay in registers between them.
  static constexpr Index most_inlined_steps = 16;
  /// Code for each step's own sizes saves nanoseconds a step, and takes a fifth of a second to
  /// compile.
  static constexpr Index most_specialised_steps = 128;
  /// A step of this much work takes ten microseconds, which hides a call through a table.
  static constexpr Index least_listed_flops = Index{1} << 20;

  static consteval bool shares_code(Index number) {
    const Index in_prologue = plan().prologue_steps;
    if (number < in_prologue) return in_prologue > most_inlined_steps;
    return plan().steps.size - in_prologue > most_specialised_steps;
  }

  /// Where to cut a range without parting a repeat from its end; `count` if it is all one repeat.
  static consteval Index split(Index first, Index count) {
    constexpr int begins = AllKernels::find(kernel_id<BeginRepeatStep>);
    constexpr int ends = AllKernels::find(kernel_id<EndRepeatStep>);
    Index best = count;
    for (Index length = 1, depth = 0; length < count; ++length) {
      const int kernel = plan().steps.items[first + length - 1].kernel;
      depth += kernel == begins ? 1 : kernel == ends ? -1 : 0;
      if (depth == 0 && (best == count || length <= count / 2)) best = length;
    }
    return best;
  }

  static consteval bool has_long_steps() {
    const Index count = plan().steps.size - plan().prologue_steps;
    return count > most_inlined_steps && plan().flops / count >= least_listed_flops;
  }

  static consteval bool may_be_listed(Index first, Index count) {
    constexpr int begins = AllKernels::find(kernel_id<BeginRepeatStep>);
    if (count == 0 || !(shares_code(first) || has_long_steps())) return false;
    for (Index i = first; i < first + count; ++i)
      if (plan().steps.items[i].kernel == begins) return false;
    return true;
  }

  template <Index First, Index Count, bool Inlines>
  TENON_INLINE static void run_range([[maybe_unused]] const PlanMemory& memory) {
    if constexpr (may_be_listed(First, Count)) {
      run_table<First>(memory, std::make_integer_sequence<Index, Count>{});
    } else if constexpr (constexpr Index half = split(First, Count); half < Count) {
      // Halving keeps the nesting shallow, which a fold over hundreds of steps would not.
      run_range<First, half, Inlines>(memory);
      run_range<First + half, Count - half, Inlines>(memory);
    } else if constexpr (Count > 1) {
      constexpr StaticStep begin = plan().steps.items[First];
      SpecOf<BeginRepeatStep, begin.spec>::value.repeat(
          address<begin.first_operand>(memory), address<begin.first_operand + 1>(memory),
          address<begin.first_operand + 2>(memory),
          [&] { run_range<First + 1, Count - 2, Inlines>(memory); });
    } else if constexpr (Count == 1 && Inlines) {
      run_step<First>(memory,
                      std::make_integer_sequence<Index, plan().steps.items[First].operands>{});
    } else if constexpr (Count == 1) {
      call_step<First>(memory);
    }
  }

  template <Index Number> static consteval ListedStep listed_step() {
    constexpr StaticStep step = plan().steps.items[Number];
    using Kernel = typename KernelAt<step.kernel, AllKernels>::Type;
    return {shared_call<Kernel, SpecOf<Kernel, step.spec, shares_code(Number)>>(), step.operands,
            step.op, step.one_thread};
  }

  static consteval Index most_operands() {
    Index most = 1;
    for (Index i = 0; i < plan().steps.size; ++i)
      most = greater_of(most, plan().steps.items[i].operands);
    return most;
  }

  template <Index First, Index... I>
  static void run_table(const PlanMemory& memory, std::integer_sequence<Index, I...> /*all*/) {
    constexpr Index begin = plan().steps.items[First].first_operand;
    constexpr StaticStep last = plan().steps.items[First + sizeof...(I) - 1];
    static constexpr Trimmed<Location, last.first_operand + last.operands - begin> locations(
        plan().operands.items + begin);
    static constexpr ListedStep steps[] = {listed_step<First + I>()...};
    void* operands[most_operands()];
    run_listed({steps, sizeof...(I)}, locations.items, memory, literals.items, operands);
  }

  template <Index Number> TENON_KERNEL static void call_step(const PlanMemory& memory) {
    run_range<Number, 1, true>(memory);
  }

  template <Index Number, Index... Operand>
  TENON_INLINE static void run_step(const PlanMemory& memory,
                                    std::integer_sequence<Index, Operand...> /*all*/) {
    constexpr StaticStep step = plan().steps.items[Number];
    using Kernel = typename KernelAt<step.kernel, AllKernels>::Type;
    void* const operands[] = {address<step.first_operand + Operand>(memory)...};
    using Spec = SpecOf<Kernel, step.spec>;
    Status status = Status::ok;
    if constexpr (step.one_thread) status = Kernel::run(Spec{}, {operands, memory.workers.alone()});
    else status = Kernel::run(Spec{}, {operands, memory.workers});
    if (status != Status::ok)
      fail(ErrorKind::bad_input, std::string_view(step.op), ": ", describe(status));
  }

  template <Index Number> TENON_INLINE static void* address(const PlanMemory& memory) {
    constexpr Location at = plan().operands.items[Number];
    return address_at(at, memory, literals.items);
  }
};

TENON_INLINE bool overlaps(const StaticPort& a, const void* first, const StaticPort& b,
                           const void* second) {
  const auto distance = static_cast<Index>(reinterpret_cast<std::uintptr_t>(first) -
                                           reinterpret_cast<std::uintptr_t>(second));
  return distance + a.lowest < b.highest && b.lowest < distance + a.highest;
}

/// Whether the kernels would overwrite `input` before they have finished reading it.
TENON_INLINE bool conflicts(const StaticPort& in, const void* input, const StaticPort& out,
                            const void* output) {
  if (in.sharing == Sharing::always || (in.sharing == Sharing::if_identical && input == output))
    return false;
  return overlaps(in, input, out, output);
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
