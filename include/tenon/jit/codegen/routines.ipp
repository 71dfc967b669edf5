#pragma once

#include <tenon/jit/codegen/routines.hpp>
#include <tenon/jit/codegen/write_nest.hpp>
#include <tenon/jit/codegen/write_product.hpp>
#include <tenon/jit/codegen/write_sparse.hpp>
#include <tenon/ops/reference/loop_run.hpp>
#include <tenon/plan/lower/control.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit {

class StretchWriter {
public:
  StretchWriter(Unit& unit, const RoutineSource& source, Stretch stretch)
      : writer_(unit, entry_name), source_(source), places_{source.schedule.storages, source.fixed},
        stretch_(stretch), next_(stretch.first) {}

  void write() {
    is_profiled_ = unequal(writer_.frame_field(offsetof(Frame, is_profiled)), writer_.index(0));
    write_tasks();
    writer_.finish(writer_.index(0));
  }

private:
  /// Up to the end of the stretch, or of the loop that they are in.
  void write_tasks() {
    while (next_ < stretch_.last) {
      const Index number = next_++;
      const Task& task = source_.schedule.tasks[number];
      if (task.kind == Task::Kind::end_repeat) return;
      if (task.kind != Task::Kind::nothing) write_task(task, number);
    }
  }

  /// Below any limit on trips, so that only a cancellation stops the run.
  static constexpr Index no_trip = -1;

  bool may_take_long(const Task& task) const {
    constexpr Index brief_work = 1 << 16; // operations and bytes: a few microseconds
    Index work = 0;
    for (const Index number : task.steps)
      work += source_.plan.steps[number].flops + source_.plan.steps[number].bytes;
    return !source_.has_fixed_sizes || work > brief_work;
  }

  void write_task(const Task& task, Index number) {
    const Step& step = source_.plan.steps[number];
    const Value own_number = writer_.index(number - stretch_.first);
    writer_.begin_step(join(step.kernel_name).c_str());
    if (task.kind != Task::Kind::kernel && may_take_long(task))
      check_limits(writer_.index(no_trip));
    switch (task.kind) {
    case Task::Kind::nest: write_nest(writer_, task.nest, places_, stretch_.first); break;
    case Task::Kind::sparse: SparseWriter(writer_, task.pattern, places_).write(); break;
    case Task::Kind::product: write_product(writer_, step, places_); break;
    case Task::Kind::recurrent: write_recurrent(writer_, step, places_); break;
    case Task::Kind::begin_repeat: return write_repeat(step);
    default: return writer_.call_back(offsetof(Frame::Callbacks, run_kernel), {own_number});
    }
    writer_.when(
        is_profiled_,
        [&] { writer_.call_back(offsetof(Frame::Callbacks, note_done), {own_number}); },
        Writer::Odds::rare);
  }

  void write_repeat(const Step& step) {
    const Pointer condition = places_.locate(writer_, step.operands[0], DType::boolean);
    const Value most = load(places_.locate(writer_, step.operands[1], DType::i64));
    const Pointer trip = places_.locate(writer_, step.operands[2], DType::i64);
    const auto holds = [&] {
      return step.spec.as<BeginRepeatStep::Spec>().while_condition_is ? load(condition)
                                                                      : ~load(condition);
    };
    if (step.op == ops::if_else.name) return writer_.when(holds(), [&] { write_tasks(); });

    const Variable counter = writer_.variable(writer_.index(0));
    const auto goes_on = [&] {
      const Value has_trips = counter.get() < most;
      return has_trips & holds();
    };
    writer_.when(goes_on(), [&] {
      writer_.do_while([&] {
        const Value iteration = counter.get();
        check_limits(iteration);
        store(trip, iteration);
        write_tasks();
        counter.set(iteration + 1);
        return goes_on();
      });
    });
  }

  void check_limits(Value iteration) {
    const Value flag = load(pointer_at(writer_.frame_field(offsetof(Frame, cancel))));
    LLVMSetOrdering(flag.ref, LLVMAtomicOrderingMonotonic);
    const Value is_past = writer_.frame_field(offsetof(Frame, max_loop_iterations)) <= iteration;
    writer_.when(
        is_past | converted(flag, DType::boolean),
        [&] { writer_.call_back(offsetof(Frame::Callbacks, check_limits), {iteration}); },
        Writer::Odds::rare);
  }

  Writer writer_;
  const RoutineSource& source_;
  Places places_;
  Stretch stretch_;
  Index next_;
  Value is_profiled_;
};

TENON_DECL Ints write_stretch(Module& module, const RoutineSource& source, Stretch stretch) {
  Unit unit{module, source.vector_bytes, source.has_fixed_sizes};
  StretchWriter(unit, source, stretch).write();
  return unit.words;
}

TENON_DECL Ints write_epilogue(Module& module, const Epilogue& own, const Nest& nest,
                               int vector_bytes) {
  Unit unit{module, vector_bytes, true};
  Writer writer(unit, entry_name, Writer::Signature::activation_pass);
  const Pointer out{&writer, writer.parameter(0), nest.streams[0].type};
  const Value rows{&writer, writer.parameter(1)};
  const Value stride{&writer, writer.parameter(2)};
  const Value columns{&writer, writer.parameter(3)};
  const int lanes = lanes_for(nest, vector_bytes);
  const Values constants = constants_of(writer, nest, lanes);
  writer.loop(rows, [&](Value row) {
    const Pointer line = out + row * stride;
    for_each_part(writer, {writer.index(0), columns, columns}, lanes, [&](Value column, Part part) {
      Value given = load(line + column, part);
      if (!own.clamps()) given = activated(own, given);
      Values values = constants;
      for (Index i = 0; i < values.size(); ++i) {
        const Term& term = nest.terms[i];
        if (term.kind == MapValue::Kind::input) values[i] = given;
        if (term.kind == MapValue::Kind::computed) values[i] = computed(term, values);
      }
      store(line + column, values.back(), part);
    });
  });
  writer.finish();
  return unit.words;
}

TENON_DECL Ints write_non_zero(Module& module, DType type, int vector_bytes) {
  Unit unit{module, vector_bytes, false};
  Writer writer(unit, entry_name);
  const Pointer inputs = pointer_at(writer.frame_field(offsetof(Frame, inputs))).to(DType::i64);
  const Pointer x = pointer_at(load(inputs)).to(type);
  const auto ones = [](Value elements) {
    return converted(converted(elements, DType::boolean), DType::i64);
  };
  const Value zero = writer.index(0);
  const Variable found = writer.variable(zero);
  writer.when(equal(writer.begin(), zero), [&] {
    const Value counts = fold_parts(writer, {zero, writer.end(), writer.end()}, Function::add,
                                    splat(zero, vector_bytes / 8), 2,
                                    [&](Value at, Part part) { return ones(load(x + at, part)); });
    found.set(fold_lanes(Function::add, counts));
  });
  // Every position is written, and kept only if it counts, so no branch depends on the data.
  writer.when(zero < writer.begin(), [&] {
    const Variable position = writer.variable(zero);
    writer.do_while([&] {
      const Value at = position.get();
      const Value before = found.get();
      store(writer.results().to(DType::i64) + before, at);
      const Value after = before + ones(load(x + at));
      found.set(after);
      position.set(at + 1);
      const Value has_more = at + 1 < writer.end();
      return has_more & (after < writer.begin());
    });
  });
  writer.finish(found.get());
  return unit.words;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA::jit
