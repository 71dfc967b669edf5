#pragma once

#include <algorithm>
#include <tuple>

#include <tenon/exec/cache/decoder.hpp>
#include <tenon/exec/cache/decoding_plan.hpp>
#include <tenon/exec/session/reused_outputs.hpp>
#include <tenon/ir/state.hpp>

namespace tenon::inline TENON_ABI::detail {

TENON_DECL Decoder::Decoder(Graph graph, std::optional<ProgramOptions> options, Index max_length)
    : graph_(std::move(graph)), options_(std::move(options)), max_length_(max_length),
      first_state_(graph_.inputs().size() - state_count(graph_)),
      appended_axes_(Ints::filled(graph_.inputs().size(), no_axis)) {
  const Ints outputs = next_outputs(graph_);
  for (Index i = first_state_; i < outputs.size(); ++i) {
    const Node& state = graph_[graph_.inputs()[i]];
    const Index axis = BranchScope{graph_}.appended_axis(graph_.outputs()[outputs[i]].id, i);
    if (axis < 0 || axis >= state.rank() || !is_symbolic(state.shape[axis])) continue;
    appended_axes_[i] = axis;
    if (is_floating(state.dtype)) caches_.push_back({i, outputs[i], axis});
  }
}

/// State begins with its open extents as 0. One that an input also has, as the size of the batch
/// is, takes that input's value instead.
TENON_DECL void Decoder::size_first_state(Vec<Array>& inputs) const {
  const auto extent_named = [&](Index symbol, Index otherwise) {
    for (Index i = 0; i < first_state_ && symbol != unknown; ++i) {
      const IntSpan declared = graph_[graph_.inputs()[i]].shape;
      for (Index axis = 0; axis < lesser(declared.size(), inputs[i].rank()); ++axis)
        if (is_symbolic(declared[axis]) && with_uses(declared[axis], 0) == with_uses(symbol, 0))
          return inputs[i].shape()[axis];
    }
    return otherwise;
  };
  const Index batch = first_state_ > 0 && inputs[0].rank() > 1 ? inputs[0].shape()[0] : 1;
  for (Index i = first_state_; i < inputs.size(); ++i) {
    if (inputs[i].size() != 0) continue;
    const Node& state = graph_[graph_.inputs()[i]];
    Ints shape = inputs[i].shape();
    for (Index axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 0 || !is_symbolic(state.shape[axis]) || axis == appended_axes_[i])
        continue;
      const bool is_batch = axis == 0 && appended_axes_[i] != no_axis;
      shape[axis] = extent_named(state.shape[axis], is_batch ? batch : 0);
    }
    if (inputs[i].shape() != shape.span()) inputs[i] = Array(state.dtype, shape);
  }
}

TENON_DECL void Decoder::require_room(Index length) const {
  if (length > max_length_)
    fail(ErrorKind::bad_input, "the cache is full: this run would make it ", length,
         " long, and max_cache_length is ", max_length_);
}

TENON_DECL void Decoder::require_room(Span<Array> outputs) const {
  for (const CacheSite& cache : caches_) require_room(outputs[cache.output].shape()[cache.axis]);
}

/// An input such as `attention_mask` grows with the caches, but a run shows only that its last axis
/// is long enough to. These are the readings, the likeliest first.
TENON_DECL Vec<Vec<GrowingShape>> Decoder::guesses(Span<Array> inputs, Index length) const {
  const auto set_growing = [&](GrowingShape& shape, Index axis) {
    shape.axis = axis;
    shape.extents[axis] -= length;
  };
  Vec<GrowingShape> plain;
  Ints candidates;
  for (Index i = 0; i < inputs.size(); ++i) {
    plain.push_back({inputs[i].shape()});
    const IntSpan declared = graph_[graph_.inputs()[i]].shape;
    if (appended_axes_[i] != no_axis) set_growing(plain[i], appended_axes_[i]);
    else if (!declared.empty() && is_symbolic(declared.back()) && plain[i].extents.back() > length)
      candidates.push_back(i);
  }
  // The longest come first. Of those that tie, the model's first input is mostly the tokens.
  std::ranges::sort(candidates, {},
                    [&](Index i) { return std::tuple(-plain[i].extents.back(), i == 0, i); });
  Vec<Vec<GrowingShape>> all;
  for (const Index longest : candidates) {
    all.push_back(plain);
    // With nothing cached, a mask is as long as the tokens are.
    for (const Index i : candidates)
      if (i == longest || (length > 0 && plain[i].extents.back() == plain[longest].extents.back()))
        set_growing(all.back()[i], inputs[i].rank() - 1);
  }
  all.push_back(plain);
  return all;
}

TENON_DECL Decoder::Entry Decoder::make_entry([[maybe_unused]] Span<Array> inputs,
                                              [[maybe_unused]] Index length,
                                              [[maybe_unused]] const RunContext& context) {
  Entry refusal;
#ifdef __cpp_exceptions
  std::optional<Graph> straight;
  for (const Vec<GrowingShape>& shapes : guesses(inputs, length)) {
    try {
      if (!straight) straight = TakenBranches(graph_, inputs).graph;
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a decoder without options makes no plan
      const ProgramOptions& options = *options_;
      return {shapes,
              std::make_shared<DecodingPlan>(*straight, graph_.outputs().size(), shapes, caches_,
                                             options, constants_, context),
              ""};
    } catch (const Error& error) {
      if (is_interruption(error)) throw;
      if (refusal.inputs.empty()) refusal = {shapes, nullptr, error.what()};
    }
  }
  // A first run may take a branch of its own, so its refusal holds for no other length.
  for (GrowingShape& shape : refusal.inputs)
    if (length == 0) shape.axis = no_axis;
#else
  refusal.why_not = "finding the caches needs exceptions";
#endif
  return refusal;
}

TENON_DECL std::shared_ptr<const DecodingPlan> Decoder::plan_for(Span<Array> inputs, Index length,
                                                                 std::string& why_not,
                                                                 const RunContext& context) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    for (Index i = 0; i < entry.inputs.size(); ++i)
      if (entry.inputs[i].at(length) != inputs[i].shape()) return false;
    return true;
  });
  if (found != entries_.end()) entries_.splice(entries_.begin(), entries_, found);
  else entries_.push_front(make_entry(inputs, length, context));
  if (options_ && std::ssize(entries_) > options_->max_cached_plans) entries_.pop_back();
  why_not = entries_.front().why_not;
  return entries_.front().plan;
}

/// Doubling the room copies each position about once more in all.
TENON_DECL Vec<CacheRows> Decoder::make_room(const DecodingPlan& plan, Span<Array> inputs,
                                             HeldCaches& held) const {
  constexpr Index least_room = 64;
  Vec<CacheRows> rows;
  for (Index i = 0; i < caches_.size(); ++i) {
    const auto [input, output, axis] = caches_[i];
    const Index length = inputs[input].shape()[axis];
    const Index needed = length + plan.new_rows();
    const Index room = lesser(greater_of(2 * needed, least_room), max_length_);
    auto cache = held.by_input.find(input);
    const bool is_held = cache != held.by_input.end();
    if (!is_held || cache->second.width() != plan.widths()[i]) {
      KeyValueCache made(is_held ? cache->second.contents() : inputs[input], axis, plan.widths()[i],
                         room);
      cache = held.by_input.insert_or_assign(input, std::move(made)).first;
    }
    if (cache->second.room() < needed) cache->second.move_to_room(room);
    rows.push_back(cache->second.rows());
  }
  return rows;
}

TENON_DECL Index Decoder::run_in_place(Vec<Array>& inputs, Vec<Array>& outputs, HeldCaches& held,
                                       const RunContext& context) {
  // An empty cache is left by a run that failed, whose batch may have been of another size.
  std::erase_if(held.by_input, [](const auto& entry) { return entry.second.length() == 0; });
  for (const auto& [input, cache] : held.by_input) inputs[input] = cache.outline();
  size_first_state(inputs);
  check_inputs(graph_, inputs);
  if (!options_) return 0;
  if (caches_.empty()) {
    // State that is open only in the size of its batch is no cache.
    for (const NodeId id : graph_.inputs().from(first_state_))
      if (graph_[id].rank() > 2 && !is_static(graph_[id].shape.from(2)))
        held.why_copied = join("the next value of '", graph_[id].name, "' does not append to it");
    return 0;
  }

  const Index length = inputs[caches_[0].input].shape()[caches_[0].axis];
  const auto is_as_long = [&](const CacheSite& cache) {
    return inputs[cache.input].shape()[cache.axis] == length;
  };
  std::shared_ptr<const DecodingPlan> plan;
  if (std::ranges::all_of(caches_, is_as_long))
    plan = plan_for(inputs, length, held.why_copied, context);
  else held.why_copied = "the caches differ in length";

  if (plan != nullptr) {
    require_room(length + plan->new_rows());
    if (const auto prepared = plan->prepare(inputs, length, context)) {
      const Vec<CacheRows> rows = make_room(*plan, inputs, held);
      deliver(plan->run(*prepared, rows, length, context), outputs);
      return plan->new_rows();
    }
    held.why_copied = "this run's sizes or branches are not those of the others";
  }
  for (const auto& [input, cache] : held.by_input) inputs[input] = cache.contents();
  return 0;
}

} // namespace tenon::inline TENON_ABI::detail
