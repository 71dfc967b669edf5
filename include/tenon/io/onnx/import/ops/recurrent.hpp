// RNN, GRU and LSTM. Cells that a kernel has stay whole nodes; others are built step by step.
#pragma once

#include <tenon/io/onnx/import/ops/elementwise.hpp>
#include <tenon/io/onnx/import/site.hpp>
#include <tenon/ops/dynamic_quantize.hpp>
#include <tenon/ops/imported.hpp>
#include <tenon/ops/recurrent.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

struct Activation {
  std::string_view name;
  int parameters; ///< how many of alpha and beta it takes
  double alpha;
  double beta;
  Var (*apply)(Var x, double alpha, double beta);
};

/// Those that the kernel has come first, in the order of `ops::CellFunction`.
inline constexpr Activation known_activations[] = {
    {"sigmoid", 0, 0, 0, [](Var x, double, double) { return sigmoid(x); }},
    {"tanh", 0, 0, 0, [](Var x, double, double) { return tanh(x); }},
    {"relu", 0, 0, 0, [](Var x, double, double) { return relu(x); }},
    {"hardsigmoid", 2, 0.2, 0.5, hard_sigmoid},
    {"softsign", 0, 0, 0, [](Var x, double, double) { return soft_sign(x); }},
    {"softplus", 0, 0, 0, [](Var x, double, double) { return softplus(x); }},
    {"leakyrelu", 1, 0.01, 0, [](Var x, double a, double) { return leaky(x, a); }},
    {"thresholdedrelu", 1, 1, 0, [](Var x, double a, double) { return thresholded(x, a); }},
    {"elu", 1, 1, 0, [](Var x, double a, double) { return exponential_unit(x, a); }},
    {"affine", 2, 1, 0, [](Var x, double a, double b) { return x * a + b; }},
    {"scaledtanh", 2, 1, 1, [](Var x, double a, double b) { return tanh(x * b) * a; }},
};

inline Activation activation_named(std::string name) {
  for (char& letter : name)
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  for (const Activation& activation : known_activations)
    if (activation.name == name) return activation;
  fail("there is no activation '", name, "'");
}

/// The activations of all directions, in a row.
inline std::vector<Activation> read_activations(Site& site, Span<std::string_view> usual,
                                                Index directions) {
  std::vector<std::string> names;
  for (Index i = 0; i < directions; ++i) names.insert(names.end(), usual.begin(), usual.end());
  if (site.is_set("activations"))
    names = site.attribute("activations", AttributeKind::strings).strings;
  if (static_cast<Index>(names.size()) < usual.size() * directions)
    fail("'activations' needs ", usual.size() * directions, " names");
  const auto parameters = [&](std::string_view name) {
    return site.is_set(name) ? site.attribute(name, AttributeKind::floats).floats : Span<float>();
  };
  const auto take = [](Span<float>& list, double& value) {
    if (list.empty()) return;
    value = list[0];
    list = list.from(1);
  };
  Span<float> alphas = parameters("activation_alpha");
  Span<float> betas = parameters("activation_beta");
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    Activation& activation = activations.emplace_back(activation_named(name));
    if (activation.parameters >= 1) take(alphas, activation.alpha);
    if (activation.parameters == 2) take(betas, activation.beta);
  }
  return activations;
}

/// A layer of more steps that no kernel takes is a loop.
inline constexpr Index max_unrolled = 64;

inline Var rounded_to_bytes(Var x) {
  const Quantized<Var> bytes = dynamic_quantize(x);
  return dequantize(bytes.values, bytes.scale, bytes.zero_point);
}

/// One direction of one node.
struct RecurrentPass {
  const Op& op;
  Span<Activation> activations;
  bool has_usual_activations = true;
  double clip_at = infinity;
  bool variant = false; ///< a GRU's `linear_before_reset`, or an LSTM's `input_forget`
  bool rounds = false;  ///< whether an LSTM's products read their inputs rounded to bytes
  Var is_live = {};     ///< [steps, batch, 1], if sequences have lengths
  Var peepholes = {};

  Var operator()(int which, Var x) const {
    const Activation& activation = activations[which];
    const bool clips = clip_at != infinity && which != 2;
    return activation.apply(clips ? clip(x, -clip_at, clip_at) : x, activation.alpha,
                            activation.beta);
  }

  Vec<Var> cell(CellStep step) const {
    if (op == ops::gru) return gru_cell(step, variant, *this);
    if (op == ops::rnn) return {(*this)(0, step.from_input + step.from_hidden())};
    const Vec<Var> state{rounds ? rounded_to_bytes(step.state[0]) : step.state[0], step.state[1]};
    step.state = state;
    return lstm_cell(step, peepholes.has_value() ? step.extras.back() : Var(), variant, *this);
  }

  /// Past the end of its sequence, a sample keeps its state.
  Vec<Var> run_stepwise(Span<Var> operands) const {
    Vec<Var> extras;
    for (const Var extra : {is_live, peepholes})
      if (extra.has_value()) extras.push_back(extra);
    const auto advance = [&](const CellStep& step) {
      Vec<Var> next = cell(step);
      for (Index i = 0; is_live.has_value() && i < next.size(); ++i)
        next[i] = where(gather(step.extras[0], step.iteration), next[i], step.state[i]);
      return next;
    };
    return run_cells(operands, extras, advance, max_unrolled);
  }

  /// As `ops::RecurrentVariant` lists them; empty if the kernel lacks one.
  Ints encoded_activations() const {
    Ints words;
    for (const Activation& activation : activations) {
      Index number = 0;
      while (known_activations[number].name != activation.name) ++number;
      if (number > static_cast<Index>(ops::CellFunction::hard_sigmoid)) return {};
      words.append({number, to_word(activation.alpha), to_word(activation.beta)});
    }
    return words;
  }
};

inline bool is_well_formed(const ops::RecurrentVariant& layer, Index operands) {
  constexpr Index words = ops::RecurrentVariant::words_per_activation;
  for (Index i = 0; i < layer.activations.size(); i += words)
    if (layer.activations[i] < 0 ||
        layer.activations[i] > static_cast<Index>(ops::CellFunction::hard_sigmoid))
      return false;
  return (layer.gates == 4 || ((layer.gates == 1 || layer.gates == 3) && !layer.rounds_state)) &&
         layer.activations.size() == words * greater_of<Index>(layer.gates - 1, 1) &&
         operands ==
             layer.usual_operands() + (layer.has_lengths ? 1 : 0) + (layer.has_peepholes ? 1 : 0);
}

inline void infer_recurrent_variant(Inference& in) {
  const auto layer = in.attributes.as<ops::RecurrentVariant>();
  if (!in.require(is_well_formed(layer, in.count()), "there is no such cell")) return;
  const Index usual = layer.usual_operands();
  infer_cells(in, layer.gates, usual);
  if (!in.fault().empty()) return;
  const IntSpan x = in[0].shape;
  const Node& last = in[in.count() - 1];
  in.require(!layer.has_lengths ||
                 (in[usual].dtype == DType::boolean && may_equal(in[usual].shape, {x[0], x[1], 1})),
             "lengths do not fit the batch");
  in.require(!layer.has_peepholes ||
                 (last.dtype == in[0].dtype && may_equal(last.shape, {3 * in[2].shape[1]})),
             "peepholes do not fit the state");
}

inline Vec<Var> expand_recurrent_variant(Span<Var> operands, Attributes attributes) {
  const auto layer = attributes.as<ops::RecurrentVariant>();
  std::vector<Activation> activations;
  for (IntSpan words = layer.activations; !words.empty();
       words = words.from(ops::RecurrentVariant::words_per_activation)) {
    Activation& activation = activations.emplace_back(known_activations[words[0]]);
    activation.alpha = from_word<double>(words[1]);
    activation.beta = from_word<double>(words[2]);
  }
  const RecurrentPass pass{.op = layer.gates == 4   ? ops::lstm
                                 : layer.gates == 3 ? ops::gru
                                                    : ops::rnn,
                           .activations = activations,
                           .clip_at = layer.clip,
                           .variant = layer.variant,
                           .rounds = layer.rounds_state,
                           .is_live = layer.has_lengths ? operands[layer.usual_operands()] : Var(),
                           .peepholes = layer.has_peepholes ? operands.back() : Var()};
  return pass.run_stepwise(operands.first(layer.usual_operands()));
}

inline constexpr Op recurrent_variant_op =
    defined_as(ops::onnx_recurrent, infer_recurrent_variant, expand_recurrent_variant);

inline Vec<Var> run_pass(const RecurrentPass& pass, Vec<Var> operands) {
  const Var x = operands[0];
  Graph& graph = x.graph();
  // Adding the whole node also checks the operands' shapes.
  const Var whole = pass.op == ops::gru ? graph.add(pass.op, operands, ops::Gru{pass.variant})
                                        : graph.add(pass.op, operands);
  const bool is_usual = pass.has_usual_activations && pass.clip_at == infinity &&
                        !pass.is_live.has_value() && !pass.peepholes.has_value() && !pass.rounds &&
                        (pass.op == ops::gru || !pass.variant);
  // A node that no kernel takes would be unrolled, however long it is.
  const bool is_short = !is_symbolic(x.extent(0)) && x.extent(0) <= max_unrolled;
  if (is_usual && (x.dtype() == DType::f32 || is_short)) return results_of(whole);
  const Ints activations = pass.encoded_activations();
  if (x.dtype() != DType::f32 || activations.empty()) return pass.run_stepwise(operands);
  if (pass.is_live.has_value())
    operands.push_back(expand(pass.is_live, joined(graph, {extents_of(x, 0, 2), 1})));
  if (pass.peepholes.has_value()) operands.push_back(pass.peepholes);
  const Index gates = pass.op == ops::lstm ? 4 : pass.op == ops::gru ? 3 : 1;
  return results_of(graph.add(recurrent_variant_op, operands,
                              ops::RecurrentVariant{gates, pass.variant, pass.is_live.has_value(),
                                                    pass.peepholes.has_value(), pass.clip_at,
                                                    activations, pass.rounds}));
}

/// One direction's part of an input.
inline Var for_direction(Var all, Index direction, Index directions) {
  if (!may_equal(all.extent(0), directions))
    fail(operands_text({all}), " does not have one part for each of ", directions, " directions");
  return directions == 1 ? squeeze(all, {0}) : pick(all, direction);
}

/// Swaps the first two axes if the node's layout has the batch first.
inline Var in_layout(Site& site, Var x) { return site.flag("layout") ? move_axis(x, 0, 1) : x; }

/// In 16 bits, the state would gather the rounding errors of every step.
inline Var precise_input(Site& site, Index i, Index rank) {
  return at_least_single(with_rank(site.input(i), rank, join("input ", i)));
}

inline Vec<Var> pass_operands(Site& site, const Op& op, Index direction, Index directions) {
  const auto part = [&](Index i, Index rank) {
    const Var all = precise_input(site, i, rank);
    return for_direction(i >= 5 ? in_layout(site, all) : all, direction, directions);
  };
  const Var x = in_layout(site, precise_input(site, 0, 3));
  Vec<Var> operands{x, part(1, 3), part(2, 3)};
  const Index hidden = fixed_extent(operands[2], 1, "the hidden size");
  if (site.integer("hidden_size", hidden) != hidden)
    fail("'hidden_size' does not fit the recurrence ", operands_text({site.input(2)}));
  operands.push_back(site.has(3) ? part(3, 2) : zeros(x.dtype(), extent_of(operands[2], 0) * 2));
  for (Index i = 5; i <= op.min_operands; ++i)
    operands.push_back(
        site.has(i) ? part(i, 3) : zeros(x.dtype(), joined(site.graph, {extent_of(x, 1), hidden})));
  return operands;
}

inline Vec<Var> run_direction(Site& site, RecurrentPass pass, Vec<Var> operands, bool is_reversed) {
  if (site.has(4)) {
    const Var lengths = along(with_rank(as_int64(site.input(4)), 1, "'sequence_lens'"), 0, 2);
    const Var is_live = folded(coordinates(operands[0], 0) < lengths);
    if (!is_live->has_integers() || is_live->traced.contains(0)) pass.is_live = is_live;
  }
  // What lies past a sequence's end may be anything, and even times zero must reach no gradient.
  if (pass.is_live.has_value()) operands[0] = where(pass.is_live, operands[0], 0);
  if (pass.rounds) operands[0] = rounded_to_bytes(operands[0]);
  if (is_reversed) operands[0] = flipped(operands[0], 0);
  if (is_reversed && pass.is_live.has_value()) pass.is_live = flipped(pass.is_live, 0);
  Vec<Var> results = run_pass(pass, operands);
  if (pass.is_live.has_value()) results[0] = where(pass.is_live, results[0], 0);
  if (is_reversed) results[0] = flipped(results[0], 0);
  return results;
}

inline Results import_recurrent(Site& site, const Op& op, Span<std::string_view> usual,
                                bool variant, bool rounds = false) {
  const std::string_view way = site.choice("direction", {"forward", "reverse", "bidirectional"});
  if (site.opset < 7) site.ignore("output_sequence"); // The node's outputs say as much.
  const Index directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = read_activations(site, usual, directions);
  Vec<Vec<Var>> passes;
  for (Index direction = 0; direction < directions; ++direction) {
    RecurrentPass pass{
        .op = op,
        .activations =
            Span<Activation>(activations).from(direction * usual.size()).first(usual.size()),
        .clip_at = site.real("clip", std::numeric_limits<float>::infinity()),
        .variant = variant,
        .rounds = rounds};
    for (Index i = 0; i < usual.size(); ++i)
      if (pass.activations[i].name != usual[i]) pass.has_usual_activations = false;
    if (op == ops::lstm && site.has(7))
      pass.peepholes = for_direction(precise_input(site, 7, 2), direction, directions);
    passes.push_back(run_direction(site, pass, pass_operands(site, op, direction, directions),
                                   way == "reverse" || direction == 1));
  }
  Vec<Var> results;
  for (Index i = 0; i < passes[0].size(); ++i) {
    const Index axis = i == 0 ? 1 : 0;
    const Var all = directions == 1 ? unsqueeze(passes[0][i], {axis})
                                    : stack({passes[0][i], passes[1][i]}, axis);
    results.push_back(
        cast(site.flag("layout") ? move_axis(all, axis + 1, 0) : all, site.input().dtype()));
  }
  return results;
}

template <bool Rounds> Results import_lstm(Site& site) {
  return import_recurrent(site, ops::lstm, {"sigmoid", "tanh", "tanh"}, site.flag("input_forget"),
                          Rounds);
}

inline constexpr Entry recurrent_entries[] = {
    {"GRU", 1,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset output_sequence",
     [](Site& site) {
       return import_recurrent(site, ops::gru, {"sigmoid", "tanh"},
                               site.flag("linear_before_reset"));
     }},
    {"LSTM", 1,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout "
     "output_sequence",
     import_lstm<false>},
    {"RNN", 1,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "output_sequence",
     [](Site& site) { return import_recurrent(site, ops::rnn, {"tanh"}, false); }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
