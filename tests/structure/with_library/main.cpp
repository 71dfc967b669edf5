#include <cmath>
#include <iostream>

#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>
#ifdef WITH_JIT
#include <tenon/jit.hpp>
#endif

#ifdef XSIMD_VERSION_MAJOR
#error "With the compiled library, these headers must not parse xsimd"
#endif

tenon::Graph network();

int main() {
  using namespace tenon;
  onnx::save("network.onnx", sparsify(network()));
  SessionOptions options{.threads = 2};
#ifdef WITH_JIT
  options.jit = Jit();
#endif
  const Session session(onnx::load("network.onnx"), options);
  const Array ones = Array::of<float>({1, 16, 20, 20}, Vec<float>::filled(Index{16} * 20 * 20, 1));
  std::cout << std::round(session.run({ones})[0].get<float>(0));

  // The library's errors and its memory limit are the program's.
  set_memory_limit(1);
  try {
    Session(network()).run({ones});
  } catch (const Error&) {
    std::cout << " refused\n";
  }
}
