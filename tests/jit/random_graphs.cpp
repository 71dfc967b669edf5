// Generated code against the reference evaluator. TENON_SEEDS asks for more graphs.
#include <support/random_graph.hpp>
#include <support/rounding.hpp>
#include <tenon/jit/compiler.hpp>

#include "support.hpp"

using namespace support;

namespace {

/// The outputs of `graph`, computed from `values`: its inputs and then its weights.
Vec<Var> applied(const Graph& graph, Span<Var> values) {
  detail::Copier copier(graph, values[0].graph());
  const Ints leaves = detail::concatenated(graph.inputs(), graph.params());
  for (Index i = 0; i < leaves.size(); ++i) copier.bind(leaves[i], values[i]);
  copier.copy_needed();
  Vec<Var> outputs;
  for (const Graph::Output& output : graph.outputs()) outputs.push_back(copier[output.id]);
  return outputs;
}

/// `graph` in a branch in a loop. The state is the last two rounds' outputs, and the branch's other
/// side passes on the older.
Graph in_control_flow(const Graph& graph) {
  Graph outer = graph.empty_like();
  detail::Copier copier(graph, outer);
  Vec<Var> leaves;
  for (const NodeId id : detail::concatenated(graph.inputs(), graph.params()))
    leaves.push_back(copier.copy(id));
  Vec<Var> state;
  for (const int start : {0, 1})
    for (const Var output : applied(graph, leaves)) state.push_back(full_like(output, start));
  const Index count = graph.outputs().size();

  const auto step = [&](Var iteration, Span<Var> now, Span<Var> given) {
    Vec<Var> arguments = now.from(count);
    arguments.append(given);
    Vec<Var> next{iteration < 9};
    next.append(if_else(
        equal(iteration, 1), arguments, [&](Span<Var> x) { return applied(graph, x.from(count)); },
        [&](Span<Var> x) { return Vec<Var>(x.first(count)); }));
    next.append(now.first(count));
    return next;
  };
  for (const Var result : loop(outer.scalar(DType::i64, 4), state, leaves, step))
    outer.output(Text("y", result.id()), result);
  return outer;
}

Profile check_run(const Session& session, Span<Array> inputs) {
  Profile profile;
  Expectation(session.graph(), inputs).check(session.run(inputs, {}, &profile));
  return profile;
}

/// Returns how many steps were generated code.
Index check_sample(const RandomGraph& sample, const SessionOptions& options) {
  return count_steps(check_run(Session(sample.graph, options), sample.inputs), "jit");
}

} // namespace

TEST_CASE("random graphs") {
  Index generated = 0;
  const unsigned seeds = seed_count(30);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    INFO("seed ", seed);
    generated += check_sample(
        random_graph(seed, {.has_symbols = seed % 2 == 0}),
        {.backend = seed % 5 == 0 ? Backend::automatic : Backend::jit, .jit = shared_jit()});
  }
  CHECK(generated > seeds);
}

TEST_CASE("random graphs in native control flow") {
  Index native = 0;
  const unsigned seeds = seed_count(12);
  for (unsigned seed = 0; seed < seeds; ++seed) {
    INFO("seed ", seed);
    const RandomGraph sample =
        random_graph(10000 + seed, {.steps = 8, .has_symbols = seed % 2 == 0});
    const Profile profile = check_run(jit_session(in_control_flow(sample.graph)), sample.inputs);
    native += count_steps(profile, "dynamic", "if") == 0 ? 1 : 0;
  }
  CHECK(native > seeds / 2);
}

#ifdef __x86_64__

TEST_CASE("random graphs on the widest vectors") {
  // The IR is written for AVX-512, and LLVM then splits its vectors for any processor.
  detail::jit::Processor wide = detail::jit::host_processor();
  wide.features += ",+avx512f,-avx512f";
  const auto compiler = std::make_shared<detail::jit::Compiler>(JitOptions{}, wide);
  for (unsigned seed = 0; seed < seed_count(8); ++seed) {
    INFO("seed ", seed);
    check_sample(random_graph(20000 + seed, {.has_symbols = seed % 2 == 0}),
                 {.backend = Backend::jit, .jit = compiler});
  }
}

#endif
