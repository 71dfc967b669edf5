// Runs a graph node by node, where sizes change too often for a plan of the whole to repay making.
//
// A node finds its shapes again only if those of its operands have changed. A result that is a run
// of its operand's elements is not copied; a concatenation appends in place, and so does a scatter
// update what nothing else will read. Little work runs on a reference loop, and the rest on a plan
// of that one node.
#pragma once

#include <algorithm>

#include <tenon/exec/session/interpreter/script.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/reference/loop_run.hpp>

namespace tenon::inline TENON_ABI::detail::interpreter {

/// The values of one run of a script, which a loop keeps from trip to trip.
class Frame {
public:
  Frame(const Script& script, const RunContext& context)
      : script_(script), graph_(script.graph), context_(context),
        slots_(static_cast<std::size_t>(graph_.size())) {
    for (NodeId id = 0; id < graph_.size(); ++id)
      if (script[id].constant.has_value()) value(id).refer_to(script[id].constant);
  }

  Vec<Array> run(Span<Array> inputs) {
    for (Index i = 0; i < inputs.size(); ++i) input(i).refer_to(inputs[i]);
    run_nodes(true);
    Vec<Array> outputs;
    for (const Graph::Output& output : graph_.outputs())
      outputs.push_back(value(output.id).borrowed().clone());
    return outputs;
  }

  /// Takes at most `most` trips of `loop`, whose body the script is. It must go on.
  void run_trips(LoopRun& loop, Index most) {
    const Vec<Array> state = loop.state();
    for (Index i = 0; i < state.size(); ++i) input(1 + i).refer_to(state[i]);
    const Index count = repeat(loop.trips_done(), lesser(most, loop.allowed_trips()));
    Vec<Array> results;
    for (Index i = 0; i < loop_result_count(); ++i)
      results.push_back(loop_result(i).borrowed().clone());
    loop.note_trips(count, Array::of<bool>({}, {goes_on_}), results);
  }

private:
  // All three are estimates, of when a reference loop takes about as long as something else.
  static constexpr Index work_of_a_call = 4;
  static constexpr Index work_of_a_plan = 1024;   ///< of making one for a single node
  static constexpr Index most_spare_bytes = 4096; ///< copying this takes as long as allocating

  struct Slot {
    Held value;
    Ints signature;
    bool has_shapes = false;
    std::shared_ptr<Block> spare;
    std::shared_ptr<const ExecutablePlan> plan; ///< for the signature
    std::vector<std::unique_ptr<Frame>> frames; ///< of its subgraphs
  };

  Slot& slot(NodeId id) { return slots_[static_cast<std::size_t>(id)]; }
  Held& value(NodeId id) { return slot(id).value; }
  Held& input(Index i) { return value(graph_.inputs()[i]); }
  Held& output(Index i) { return value(graph_.outputs()[i].id); }

  void run_nodes(bool is_first_trip) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Script::Entry& entry = script_[id];
      if (entry.is_run && (is_first_trip || !entry.is_invariant)) run_node(id);
      for (const NodeId expired : entry.expiring) value(expired).block.reset();
    }
  }

  /// Once they have been handed on, so that their new holder may be their only one.
  void release_outputs() {
    for (const Graph::Output& output : graph_.outputs())
      if (!script_[output.id].is_invariant && !graph_[output.id].is(ops::range))
        value(output.id).block.reset();
  }

  void run_node(NodeId id) {
    const Node& node = graph_[id];
    operands_.resize(0);
    for (const NodeId operand : node.operands) operands_.push_back(&value(operand));
    if (node.op->kind != Op::Kind::dynamic) return run_operation(id);
    in_context(node, "dynamic", [&] {
      if (node.is(ops::if_else)) run_branch(id);
      else if (node.is(ops::loop)) run_loop(id);
      else evaluate_apart(id);
    });
  }

  template <class Work> void in_context(const Node& node, const char* kernel, const Work& work) {
    context_.timed([&] { return ProfileEvent{join(node.name), join(node.op->name), kernel}; },
                   [&] { with_context([&] { return describe(node); }, work); });
  }

  /// As the reference evaluator does, which also says what is wrong with the operands.
  void evaluate_apart(NodeId id) {
    Vec<Array> operands;
    for (const Held* operand : operands_) operands.push_back(operand->borrowed());
    Vec<Array> results = evaluate_node(graph_, graph_[id], operands, context_.limits);
    for (Index i = 0; i < results.size(); ++i) value(id + i).own(std::move(results[i]));
  }

  void run_operation(NodeId id) {
    const Node& node = graph_[id];
    bool is_done = true;
    in_context(node, "interpreted", [&] { is_done = run_unplanned(id); });
    if (is_done) return;
    Slot& own = slot(id);
    if (own.plan == nullptr) own.plan = script_.plan_for(id, operands_, own.signature, context_);
    addresses_.resize(0);
    for (Index i = 0; i < operands_.size(); ++i)
      if (script_.is_plan_input(node, i)) addresses_.push_back(operands_[i]->data);
    const Index inputs = addresses_.size();
    for (Index i = 0; i < node.result_count; ++i) addresses_.push_back(value(id + i).data);
    own.plan->run_at(addresses_.data(), addresses_.data() + inputs, context_);
  }

  /// False if it has only made room for the results, and a plan should compute them.
  bool run_unplanned(NodeId id) {
    const Node& node = graph_[id];
    Slot& own = slot(id);
    write_signature(node, operands_, signature_);
    const bool is_steady = own.has_shapes && signature_ == own.signature;
    if (is_steady && node.is(ops::range)) return true;
    if (!is_steady) {
      overwrite(own.signature, signature_);
      own.plan.reset();
      own.has_shapes =
          shapes_.find(node, operands_, [&](Index i) -> Held& { return value(id + i); });
    }
    if (!own.has_shapes) evaluate_apart(id);
    if (!own.has_shapes || run_without_copying(id)) return true;
    make_room(id);
    if (own.value.size() == 0 && node.result_count == 1) return true;
    if (!suits_reference_loop(id, is_steady)) return false;
    views_.resize(0);
    for (const Held* operand : operands_) views_.push_back(operand->view());
    for (Index i = 0; i < node.result_count; ++i) views_.push_back(value(id + i).view());
    node.op->reference({views_.span().first(operands_.size()), views_.span().from(operands_.size()),
                        node.attributes, &context_.cancellation});
    return true;
  }

  /// What has run before counts only where the choice cannot show in the result.
  bool suits_reference_loop(NodeId id, bool is_steady) {
    const Node& node = graph_[id];
    if (node.op->kind != Op::Kind::primitive || !node.op->is_built_in) return false;
    if (node.is(ops::shape_of) || node.is(ops::concat) || node.is(ops::range)) return true;
    const bool spares_a_plan = script_[id].is_exact && !is_steady;
    return work_of(node, operands_, value(id)) <= (spares_a_plan ? work_of_a_plan : work_of_a_call);
  }

  bool run_without_copying(NodeId id) {
    const Node& node = graph_[id];
    Held& result = value(id);
    if (operands_.empty()) return false;
    const Held& first = *operands_[0];
    if (const std::optional<Index> start = start_within_operand(node, operands_, result)) {
      result.point_into(first, *start * size_of(first.dtype));
      return true;
    }
    Index bytes = first.bytes();
    const bool appends = node.is(ops::concat) && 2 * bytes > result.bytes() &&
                         result.bytes() > most_spare_bytes / 8 &&
                         AroundAxis(first.shape, node.attributes.as<ops::Axis>().axis).outer == 1;
    if (!appends) return false;
    result.point_into(first, 0);
    for (const Held* part : operands_.span().from(1)) {
      result.append(bytes, *part);
      bytes += part->bytes();
    }
    return true;
  }

  /// Whether node `id` reads that operand once, and nothing does after it.
  bool is_last_use(NodeId id, Index operand) const {
    const IntSpan operands = graph_[id].operands;
    return script_[operands[operand]].last_reader == id &&
           std::ranges::count(operands, operands[operand]) == 1;
  }

  void make_room(NodeId id) {
    const Node& node = graph_[id];
    if (is_scatter(node) && is_last_use(id, 0) && operands_[0]->block.use_count() == 1)
      return value(id).point_into(*operands_[0], 0);
    for (NodeId each = id; each < id + node.result_count; ++each) {
      Slot& own = slot(each);
      own.value.block.reset();
      const Index bytes = own.value.bytes();
      if (bytes <= most_spare_bytes && (own.spare.use_count() != 1 || own.spare->bytes() < bytes))
        own.spare = new_block(round_up(bytes, buffer_alignment));
      own.value.point_at(bytes <= most_spare_bytes ? own.spare : new_block(bytes));
    }
  }

  /// The frame of a subgraph, with the node's operands as its inputs.
  Frame& enter(NodeId id, Index subgraph) {
    const Node& node = graph_[id];
    std::vector<std::unique_ptr<Frame>>& frames = slot(id).frames;
    frames.resize(static_cast<std::size_t>(node.subgraph_count));
    std::unique_ptr<Frame>& frame = frames[static_cast<std::size_t>(subgraph)];
    if (frame == nullptr)
      frame = std::make_unique<Frame>(*script_[id].subgraphs[subgraph], context_);
    for (Index i = node.is(ops::loop) ? 2 : 1; i < node.operands.size(); ++i) {
      frame->input(i - 1).share(*operands_[i]);
      if (is_last_use(id, i)) value(node.operands[i]).block.reset();
    }
    return *frame;
  }

  template <Element T> static T single(const Held& value, const char* what) {
    if (value.size() != 1) return single_value<T>(value.borrowed(), what);
    return value.view().get<T>(0);
  }

  void run_branch(NodeId id) {
    Frame& side = enter(id, single<bool>(*operands_[0], "the condition") ? 0 : 1);
    side.run_nodes(true);
    for (Index i = 0; i < graph_[id].result_count; ++i) value(id + i).share(side.output(i));
    side.release_outputs();
  }

  void run_loop(NodeId id) {
    const auto trips = single<Index>(*operands_[0], "the trip count");
    if (!single<bool>(*operands_[1], "the condition") || trips <= 0) return evaluate_apart(id);
    Frame& body = enter(id, 0);
    body.repeat(0, trips);
    for (Index i = 0; i < graph_[id].result_count; ++i) {
      value(id + i).share(body.loop_result(i));
      body.loop_result(i).block.reset();
    }
  }

  // The rest is for the frame of a loop's body.

  Index loop_result_count() const { return graph_.outputs().size() - 1; }
  Held& loop_result(Index i) { return i < script_.carried ? input(1 + i) : handed_on_[i]; }

  /// Takes from one to `most` trips, and returns how many.
  Index repeat(Index first, Index most) {
    handed_on_.resize(loop_result_count());
    Index count = 0;
    do {
      check_limits(context_.limits, first + count);
      Slot& trip = slot(graph_.inputs()[0]);
      trip.value.dtype = DType::i64;
      overwrite(trip.value.shape, graph_[graph_.inputs()[0]].shape);
      trip.value.block.reset();
      if (trip.spare.use_count() != 1) trip.spare = new_block(sizeof(Index));
      trip.value.point_at(trip.spare);
      trip.value.view().set(0, first + count);
      run_nodes(count == 0);
      end_trip(first, count++);
    } while (goes_on_ && count < most);
    return count;
  }

  void end_trip(Index first, Index count) {
    goes_on_ = single<bool>(output(0), "the condition");
    for (Index i = 0; i < script_.carried; ++i) handed_on_[i].share(output(1 + i));
    for (Index i = script_.carried; i < loop_result_count(); ++i) {
      const Held& item = output(1 + i);
      Held& stack = handed_on_[i];
      if (count == 0) stack = {item.dtype, concatenated({0}, item.shape), item.data, {}};
      require_stackable(item.shape, stack.shape.span().from(1), first + count);
      stack.append(stack.bytes(), item);
      ++stack.shape[0];
    }
    release_outputs();
    for (Index i = 0; i < script_.carried; ++i) {
      input(1 + i).share(handed_on_[i]);
      handed_on_[i].block.reset();
    }
  }

  const Script& script_;
  const Graph& graph_;
  const RunContext& context_;
  std::vector<Slot> slots_;
  Vec<Held> handed_on_; ///< the next carried values, and then the stacks of items
  bool goes_on_ = true;

  // Of the node being run. They are members to keep their memory.
  Vec<const Held*> operands_;
  Ints signature_;
  Vec<ArrayView> views_;
  Vec<void*> addresses_;
  ShapeFinder shapes_;
};

} // namespace tenon::inline TENON_ABI::detail::interpreter
