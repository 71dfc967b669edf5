// Running a graph as generated code, and comparing that with the reference evaluator.
#pragma once

#include <algorithm>

#include <support/arrays.hpp>
#include <tenon/jit.hpp>

namespace support {

using namespace tenon;

/// One for all the tests that do not count what it does.
inline const Jit& shared_jit() {
  static const Jit jit;
  return jit;
}

inline Session jit_session(const Graph& graph, int threads = 1) {
  return Session(graph, {.threads = threads, .backend = Backend::jit, .jit = shared_jit()});
}

/// How many steps ran on `kernel`, and were of the operator `op` if that is given.
inline Index count_steps(const Profile& profile, std::string_view kernel,
                         std::string_view op = {}) {
  return std::ranges::count_if(profile, [&](const ProfileEvent& event) {
    return event.kernel == kernel && (op.empty() || event.op == op);
  });
}

inline Profile check_session(const Session& session, Span<Array> inputs, double tolerance = 1e-5) {
  Profile profile;
  const Vec<Array> actual = session.run(inputs, {}, &profile);
  const Vec<Array> expected = evaluate(session.graph(), inputs);
  REQUIRE(actual.size() == expected.size());
  for (Index i = 0; i < expected.size(); ++i) {
    INFO("output ", i);
    check_close(actual[i].view(), expected[i].view(), tolerance);
  }
  return profile;
}

/// Also checks that no step was left to a kernel.
inline Profile check_generated(const Graph& graph, Span<Array> inputs, double tolerance = 1e-5) {
  Profile profile = check_session(jit_session(graph), inputs, tolerance);
  CHECK(count_steps(profile, "jit") > 0);
  CHECK(count_steps(profile, "jit") + count_steps(profile, "dynamic") == std::ssize(profile));
  return profile;
}

inline bool have_same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), static_cast<std::size_t>(a.bytes())) == 0;
}

/// Each from `-extent` to `extent - 1`.
inline Array random_indices(IntSpan shape, Index extent, unsigned seed, DType type = DType::i64) {
  std::mt19937 random(seed);
  Array indices(type, shape);
  for (Index i = 0; i < indices.size(); ++i)
    indices.set(i, static_cast<Index>(random()) % (2 * extent) - extent);
  return indices;
}

} // namespace support
