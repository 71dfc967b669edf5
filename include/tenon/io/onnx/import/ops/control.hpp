// If, Loop and Scan.
#pragma once

#include <tenon/io/onnx/import/ops/bag_loop.hpp>
#include <tenon/io/onnx/import/ops/layout.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/io/onnx/import/subgraph.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

/// Exporters write `squeeze` of an unknown size as branches of different rank. The likely one has
/// the declared rank, or else squeezes.
inline bool prefers_then(const Site& site, Index output, const Value& a, const Value& b) {
  if (a.parts.empty() || b.parts.empty()) return b.parts.empty();
  const Index declared =
      site.wants(output)
          ? site.scope.declared_rank(site.node.outputs[static_cast<std::size_t>(output)])
          : -1;
  if (a.parts[0].rank() == declared || b.parts[0].rank() == declared)
    return a.parts[0].rank() == declared;
  return a.parts[0].rank() < b.parts[0].rank();
}

/// Such values may be shapes, whose lengths decide ranks.
inline bool are_lists_of_two_lengths(const Value& a, const Value& b) {
  const auto is_list = [](const Value& value) {
    return value.kind == Value::Kind::tensor && value.parts[0].dtype() == DType::i64 &&
           value.parts[0].rank() == 1 && value.parts[0]->is_static() &&
           value.parts[0]->size() <= max_rank;
  };
  return is_list(a) && is_list(b) && a.parts[0]->size() != b.parts[0]->size();
}

inline Results import_if(Site& site) {
  const proto::Graph* const bodies[] = {&site.body("then_branch"), &site.body("else_branch")};
  const Var condition = folded(as_scalar(site.input()));
  if (condition.dtype() != DType::boolean) fail("the condition is ", operands_text({condition}));
  if (const std::optional<bool> holds = site.answer_to(condition))
    return inline_body(*bodies[*holds ? 0 : 1], site.scope);

  // A branch that does not fit its operands is a fault only if it is taken.
  Subgraph sides[] = {Subgraph(site), Subgraph(site)};
  Vec<Value> results[2];
  const auto import_side = [&](int i) {
    return site.scope.importer.fault_of_branch(
        [&] { results[i] = import_call(*bodies[i], sides[i].scope, {}); });
  };
  const std::optional<Error> then_fault = import_side(0);
  const std::optional<Error> else_fault = import_side(1);
  if (then_fault && else_fault) fail(then_fault->kind(), then_fault->what());
  if (then_fault) site.ask(condition, false, then_fault->what());
  if (else_fault) site.ask(condition, true, else_fault->what());

  auto& [a, b] = results;
  if (a.size() != b.size()) fail("the branches give ", a.size(), " and ", b.size(), " results");
  for (Index i = 0; i < a.size(); ++i)
    if (!match_results(sides[0].graph, a[i], sides[1].graph, b[i]) ||
        (are_lists_of_two_lengths(a[i], b[i]) && site.scope.importer.may_fork()))
      site.ask(condition, prefers_then(site, i, a[i], b[i]));
  return add_branches(condition, sides[0], a, sides[1], b);
}

inline Value yes(const Scope& scope) { return scope.graph().scalar(DType::boolean, true); }

/// Some bodies declare their counter and their condition as lists of one.
inline Var as_declared(Var scalar, const proto::Graph& body, std::size_t input) {
  if (input >= body.inputs.size()) return scalar;
  const auto& shape = body.inputs[input].type.shape;
  return shape && shape->size() == 1 ? as_vector(scalar) : scalar;
}

/// A loop that takes at least one trip.
inline Vec<Value> with_first_trip_apart(Site& site, Var trips, Span<Value> initial,
                                        const LoopBuilder::Body& trip) {
  // Under another name, so that what its nodes are told does not hold for later trips.
  Context context = site.scope.context;
  context.prefix = join(site.origin, "/first trip/");
  Scope scope(site.scope.importer, site.scope.closure, context, &site.scope);
  const Vec<Value> first = trip(scope, site.graph.scalar(DType::i64, 0), initial);
  if (first.size() <= initial.size()) fail("the body gives too few results");
  Vec<Value> results =
      LoopBuilder(site, first.span().from(1).first(initial.size()))
          .build(trips - 1, first[0].tensor(), [&](Scope& inner, Var i, Span<Value> carried) {
            return trip(inner, i + 1, carried);
          });
  for (Index i = initial.size(); i < results.size(); ++i)
    results[i] = concat_but_for_empty({unsqueeze(first[1 + i].tensor(), {0}), results[i].tensor()},
                                      0, [](Var /*part*/) { return false; });
  return results;
}

inline Var empty_stack(Graph& graph, DType dtype, IntSpan item) {
  return internals(graph).literal_from_words(dtype, empty_stack_shape(item), {});
}

/// The results of a loop of no trips. Its items are like those in `results`, if it has any other,
/// and else as the body declares them. Nothing if that leaves a type open.
inline std::optional<Vec<Value>> without_trips(Site& site, const proto::Graph& body,
                                               Vec<Value> carried, Span<Value> results) {
  for (Index i = carried.size(); i + 1 < std::ssize(body.outputs); ++i) {
    if (!results.empty()) {
      const Var stack = results[i].tensor();
      carried.push_back(empty_stack(site.graph, stack.dtype(), stack.shape().from(1)));
      continue;
    }
    const proto::Type& type = body.outputs[static_cast<std::size_t>(i + 1)].type;
    if (type.elem_type == 0) return std::nullopt;
    Ints item;
    for (const proto::Dimension& axis : type.shape.value_or(std::vector<proto::Dimension>()))
      item.push_back(greater_of<Index>(axis.value.value_or(0), 0));
    carried.push_back(empty_stack(site.graph, proto::to_dtype(type.elem_type), item));
  }
  return carried;
}

/// A body sees its condition as true, or it would not be running.
inline Results import_loop(Site& site) {
  if (const std::optional<Vec<Value>> bags = BagLoop(site).import()) return *bags;
  const proto::Graph& body = site.body("body");
  Vec<Value> initial;
  for (Index i = 2; i < site.input_count(); ++i) initial.push_back(site.value(i));
  const Var trips = site.input_or(0, DType::i64, to_end);
  const Var condition = site.input_or(1, DType::boolean, true);
  const LoopBuilder::Body trip = [&](Scope& scope, Var i, Span<Value> carried) {
    Vec<Value> arguments{as_declared(i, body, 0), as_declared(yes(scope).tensor(), body, 1)};
    arguments.append(carried);
    Vec<Value> results = import_call(body, scope, arguments);
    // With a trip count and no first condition, the later ones do not count either.
    if (site.has(0) && !site.has(1) && !results.empty()) results[0] = yes(scope);
    return results;
  };
  Vec<Value> results;
  const std::optional<Error> fault = site.scope.importer.fault_of_branch(
      [&] { results = LoopBuilder(site, initial).build(trips, condition, trip); });
  if (!fault) return results;

  // Scripts start a total as a scalar or a value as None, which the first trip then replaces.
  const bool never_fits =
      site.scope.importer
          .fault_of_branch([&] { results = with_first_trip_apart(site, trips, initial, trip); })
          .has_value();
  // A body that does not fit its operands is a fault only if it runs.
  const bool has_signature = std::ssize(required_inputs(body)) == 2 + initial.size() &&
                             std::ssize(body.outputs) > initial.size();
  if (!has_signature || (never_fits && fault->kind() == ErrorKind::unsupported))
    fail(fault->kind(), fault->what());
  const std::optional<Vec<Value>> untouched = without_trips(site, body, initial, results);
  const Var starts = folded(as_scalar(condition) & (as_scalar(trips) > 0));
  const std::optional<bool> answer = site.answer_to(starts);
  if (!untouched || (never_fits && answer.value_or(false))) fail(fault->kind(), fault->what());
  if (!answer) site.ask(starts, !never_fits, never_fits ? fault->what() : "");
  return *answer ? results : *untouched;
}

/// One number for each of `count` inputs or outputs; zeros by default.
inline Ints scan_settings(Site& site, std::string_view name, Index count) {
  Ints settings = site.integers(name, Ints::filled(count, 0));
  if (settings.size() != count) fail("attribute '", name, "' needs ", count, " numbers");
  return settings;
}

/// Runs `body` along the first axis of each of `sequences`.
inline Vec<Var> scan(Site& site, const proto::Graph& body, Span<Var> state, Span<Var> sequences) {
  Var steps = extent_of(sequences[0], 0);
  for (const Var other : sequences.from(1))
    steps =
        site.checked(steps, extent_of(other, 0) != steps, "the scanned inputs differ in length");
  const auto step = [&](Scope& scope, Var i, Span<Value> carried) {
    Vec<Value> arguments = carried;
    for (const Var sequence : sequences)
      arguments.push_back(gather(scope.closure.reach(sequence), i));
    Vec<Value> results = import_call(body, scope, arguments);
    results.insert(0, yes(scope));
    return results;
  };
  return parts_of(LoopBuilder(site, Results(Vec<Var>(state)).values)
                      .build(steps, yes(site.scope).tensor(), step));
}

/// In opset 8 every input has a batch axis first, and each sample is scanned on its own.
inline Results import_batched_scan(Site& site, const proto::Graph& body, Index scanned) {
  if (site.has(0)) fail(ErrorKind::unsupported, "'sequence_lens' is not supported");
  Vec<Var> inputs;
  for (Index i = 1; i < site.input_count(); ++i)
    inputs.push_back(with_rank(site.input(i), 1, max_rank, "an input"));
  const Index carried = inputs.size() - scanned;
  const Ints is_reversed = scan_settings(site, "directions", scanned);
  const auto scan_sample = [&](Scope& scope, Var sample, Span<Value> /*carried*/) {
    Vec<Var> own;
    for (Index i = 0; i < inputs.size(); ++i) {
      own.push_back(gather(scope.closure.reach(inputs[i]), sample));
      if (i >= carried) with_rank(own[i], 1, max_rank, "a scanned sample");
      if (i >= carried && is_reversed[i - carried] != 0) own[i] = flipped(own[i], 0);
    }
    Site inner(scope, site.node, site.opset, site.origin);
    Vec<Value> results{yes(scope)};
    for (const Var result : scan(inner, body, own.span().first(carried), own.span().from(carried)))
      results.push_back(result);
    return results;
  };
  return LoopBuilder(site, {}).build(extent_of(inputs[0], 0), yes(site.scope).tensor(),
                                     scan_sample);
}

inline Results import_scan(Site& site) {
  const proto::Graph& body = site.body("body");
  const Index scanned = site.positive("num_scan_inputs");
  const Index carried = site.input_count() - scanned - (site.opset == 8 ? 1 : 0);
  if (carried < 0) fail("there are fewer inputs than the ", scanned, " to scan");
  if (site.opset == 8) return import_batched_scan(site, body, scanned);

  const Vec<Var> inputs = site.inputs();
  const Ints input_axes = scan_settings(site, "scan_input_axes", scanned);
  const Ints reads_backward = scan_settings(site, "scan_input_directions", scanned);
  Vec<Var> sequences;
  for (Index i = 0; i < scanned; ++i) {
    const Var sequence = move_axis(inputs[carried + i], input_axes[i], 0);
    sequences.push_back(reads_backward[i] != 0 ? flipped(sequence, 0) : sequence);
  }
  Vec<Var> results = scan(site, body, inputs.span().first(carried), sequences);
  const Ints output_axes = scan_settings(site, "scan_output_axes", results.size() - carried);
  const Ints writes_backward = scan_settings(site, "scan_output_directions", output_axes.size());
  for (Index i = 0; i < output_axes.size(); ++i) {
    Var& result = results[carried + i];
    result = move_axis(writes_backward[i] != 0 ? flipped(result, 0) : result, 0, output_axes[i]);
  }
  return results;
}

inline constexpr Entry control_entries[] = {
    {"If", 1, "else_branch then_branch", import_if},
    {"Loop", 1, "body", import_loop},
    {"Scan", 8,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     import_scan},
};

} // namespace tenon::inline TENON_ABI::detail::importer
