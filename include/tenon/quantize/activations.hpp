// Decides which activations are rounded to 8 bits, and with which scales.
//
// The input of each integer layer is. So is whatever lies on the way to it from an earlier one, if
// all of that way can run on bytes. A layer that feeds no other thus gives real numbers, unrounded.
#pragma once

#include <algorithm>

#include <tenon/ops/declared.hpp>
#include <tenon/quantize/samples.hpp>
#include <tenon/rewrite/live_uses.hpp>

namespace tenon::inline TENON_ABI::detail::quantizing {

class Activations {
public:
  /// `layers` are the products whose weights are int8.
  Activations(const Graph& graph, IntSpan layers)
      : graph_(graph), uses_(count_uses(graph)), facts_(Vec<Facts>::filled(graph.size(), {})) {
    for (const NodeId id : layers) {
      facts_[id].role = Role::layer;
      facts_[id].reads_bytes = true;
      facts_[graph[id].operands[0]].is_rounded = true;
    }
    LiveUses live(graph);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (uses_[id] != 0 && facts_[id].role == Role::none && graph[id].dtype == DType::f32)
        facts_[id].role = role_of(graph[id], live);
    for (NodeId id = graph.size() - 1; id >= 0; --id)
      if (facts_[id].is_rounded || facts_[id].is_fused) ask_for_bytes(id);
  }

  /// Widens each range to hold what the samples give. `on_sample()` is called after each.
  template <class OnSample>
  void calibrate(Span<Sample> samples, const SessionOptions& options, const OnSample& on_sample) {
    Ints watched;
    Graph probed = with_probes(graph_, [&](const Copier& copier, NodeId id) -> Vec<Var> {
      if (!facts_[id].is_rounded || facts_[id].role == Role::selection) return {};
      watched.push_back(id);
      const Var low = amin(copier[id]);
      return {low, amax(copier[id])};
    });
    if (watched.empty()) return;
    const Session session(std::move(probed), options);
    for_each_sample(samples, [&](const Sample& sample) {
      const Vec<Array> ends = session.run(sample.inputs);
      for (Index i = 0; i < watched.size(); ++i)
        widen(watched[i], ends[2 * i].get<float>(0), ends[2 * i + 1].get<float>(0));
      on_sample();
    });
  }

  /// Whether the node takes those of its operands that are rounded in that form.
  bool reads_rounded(NodeId user, NodeId operand) const {
    return facts_[operand].is_rounded &&
           (facts_[user].reads_bytes || facts_[operand].role != Role::none);
  }

  /// `value`, the image of that node, by way of uint8.
  Var rounded(NodeId id, Var value) const {
    // Selecting from bytes keeps their scale, so that it is done on the bytes themselves.
    while (facts_[id].role == Role::selection) id = graph_[id].operands[0];
    constexpr double steps = 255;
    const double width = static_cast<double>(facts_[id].high) - facts_[id].low;
    const double step = width / steps < std::numeric_limits<float>::min() ? 1 : width / steps;
    const Var scale = value.graph().scalar(DType::f32, step);
    const Var zero_point = value.graph().scalar(DType::u8, std::nearbyint(-facts_[id].low / step));
    return dequantize(tenon::quantize(value, scale, zero_point), scale, zero_point);
  }

private:
  /// How a node could be computed in integers.
  enum class Role : std::uint8_t { none, layer, bias, clamp, sum, selection, mixture };

  struct Facts {
    Role role = Role::none;
    bool is_rounded = false;
    bool is_fused = false; ///< a clamp follows, whose result is rounded in place of this one
    bool reads_bytes = false;
    float low = 0; ///< the range holds zero, which padding and `relu` need exactly
    float high = 0;
  };

  bool has_role(NodeId id) const { return facts_[id].role != Role::none; }

  Role role_of(const Node& node, LiveUses& live) const {
    if (node.operands.empty()) return Role::none;
    const NodeId first = node.operands[0];
    if (node.is(ops::add)) return role_of_sum(first, node.operands[1], live);
    if (node.is(ops::concat))
      return std::ranges::all_of(node.operands, [&](NodeId id) { return has_role(id); })
                 ? Role::mixture
                 : Role::none;
    if (!has_role(first)) return Role::none;
    if (node.is(ops::relu) || node.is(ops::clip)) return Role::clamp;
    if (node.is(ops::reshape) || node.is(ops::transpose) || node.is(ops::max_pool))
      return Role::selection;
    return node.is(ops::average_pool) || node.is(ops::reduce_mean) ? Role::mixture : Role::none;
  }

  Role role_of_sum(NodeId a, NodeId b, LiveUses& live) const {
    if (live.is_fixed(a)) std::swap(a, b);
    if (live.is_fixed(b))
      return facts_[a].role == Role::layer && uses_[a] == 1 ? Role::bias : Role::none;
    const auto may_be_bytes = [&](NodeId id) { return has_role(id) || facts_[id].is_rounded; };
    return may_be_bytes(a) && may_be_bytes(b) ? Role::sum : Role::none;
  }

  void ask_for_bytes(NodeId id) {
    const Node& node = graph_[id];
    const Role role = facts_[id].role;
    if (role == Role::none || role == Role::layer || role == Role::bias) return;
    Facts& first = facts_[node.operands[0]];
    const bool ends_in_clamp =
        first.role == Role::layer || first.role == Role::bias || first.role == Role::sum;
    if (role == Role::clamp && ends_in_clamp && uses_[node.operands[0]] == 1) {
      first.is_fused = true;
      return;
    }
    facts_[id].reads_bytes = true;
    const bool has_several = role == Role::sum || node.is(ops::concat);
    for (const NodeId operand : node.operands.first(has_several ? node.operands.size() : 1))
      facts_[operand].is_rounded = true;
  }

  void widen(NodeId id, float low, float high) {
    if (low > high) return; // The tensor is empty.
    if (!std::isfinite(low) || !std::isfinite(high))
      fail(ErrorKind::bad_input, "it makes the value at '", graph_[id].name,
           "' NaN or infinite, which no scale can hold");
    facts_[id].low = lesser(facts_[id].low, low);
    facts_[id].high = greater_of(facts_[id].high, high);
  }

  const Graph& graph_;
  Ints uses_;
  Vec<Facts> facts_;
};

} // namespace tenon::inline TENON_ABI::detail::quantizing
