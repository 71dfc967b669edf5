#include <filesystem>
#include <limits>

#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ops/operators.hpp>

#include "command/tenon.hpp"
#include "io/samples.hpp"

using namespace command;
using namespace tenon;

namespace {

/// A folder with a model of `a - b`.
struct Difference : support::ScratchFolder {
  std::string model = path("model.onnx");

  explicit Difference(DType dtype = DType::f32, const Ints& tail = {}) {
    Graph graph;
    const Ints shape = detail::concatenated({graph.symbol("n")}, tail);
    const Var a = graph.input("a", dtype, shape);
    graph.output("y", a - graph.input("b=c", dtype, shape));
    onnx::save(model, graph);
  }

  template <class T> std::string npy(const std::string& name, Span<T> values) const {
    save_npy(path(name), Array::of<T>({values.size()}, values).view());
    return path(name);
  }

  std::string pb(const std::string& name, Span<float> values) const {
    return write(name, serialize(detail::proto::to_tensor("", Array::of({values.size()}, values))));
  }

  std::vector<double> output() const {
    return samples::values_of(load_npy(path("out/output_0.npy")));
  }
};

} // namespace

TEST_CASE("run takes inputs in order or by name, as .npy or .pb") {
  const Difference d;
  const std::string a = d.npy<float>("é a=1.npy", {5, 7});
  const std::string b = d.pb("b.pb", {1, 2});

  check_holds(succeeds({"run", d.model, "-i", a, "-i", b, "-o", d.path("out")}),
              "'y': float32[2] = [4, 5]");
  CHECK(d.output() == std::vector<double>{4, 5});
  succeeds({"run", "-i", "b=c=" + a, "-i", b, d.model, "-o", d.path("out"), "--threads", "2"});
  CHECK(d.output() == std::vector<double>{-4, -5});

  succeeds({"run", d.model, "-i", a, "-i", b, "-o", d.path("out"), "--format", "pb"});
  CHECK(to_array(detail::proto::read_tensor(d.path("out/output_0.pb"))).get<float>(1) == 5);
}

TEST_CASE("run takes .npz archives, plain or compressed") {
  const Difference d(DType::f32, {2, 3});
  const std::string plain = samples::path("plain.npz");
  succeeds({"run", d.model, "-i", samples::path("compressed.npz"), "-o", d.path("out")});
  CHECK(d.output() == std::vector<double>{-1, 0, 1, 3, 4, 5});

  check_fails({"run", d.model, "-i", plain}, 1, "there is no input 'b'");
  check_fails({"run", d.model, "-i", "a=" + plain}, 1, "missing input 'b=c'");
  std::string damaged = samples::bytes("plain.npz");
  damaged[200] ^= 1;
  check_fails({"run", d.model, "-i", d.write("damaged.npz", damaged)}, 1, "checksum");
  check_fails({"run", d.model, "-i", d.write("cut.npz", damaged.substr(0, 300))}, 1, "truncated");
}

TEST_CASE("NumPy's default types are converted with a note, unless a value would not fit") {
  const Difference real;
  const Result result = run_tenon({"run", real.model, "-i", real.npy<double>("a.npy", {0.5}), "-i",
                                   real.npy<Index>("b.npy", {3})});
  check_holds(result.out, "[-2.5]");
  check_holds(result.err, "input 'a' was converted from float64 to float32");
  check_fails({"run", real.model, "-i", real.npy<double>("a.npy", {1e300})}, 1,
              "does not fit in float32");
  check_fails({"run", real.model, "-i", real.npy<int>("a.npy", {1})}, 1,
              "is int32[1], but the model needs float32[n]");

  const Difference whole(DType::i32);
  check_fails({"run", whole.model, "-i", whole.npy<Index>("a.npy", {0, 1LL << 31})}, 1,
              "2147483648 at position 1 does not fit in int32");
  check_fails({"run", whole.model, "-i", whole.npy<double>("a.npy", {0.5})}, 1, "does not fit");
}

TEST_CASE("a bad model or input gives status 1, the cause, and no output") {
  const Difference d;
  const std::string one = d.npy<float>("one.npy", {1});
  const std::string two = d.npy<float>("two.npy", {1, 2});
  check_fails({"run", d.path("absent.onnx")}, 1, "absent.onnx: cannot open");
  check_fails({"run", d.write("cut.onnx", support::read_file(d.model).substr(0, 40))}, 1,
              "truncated");
  check_fails({"run", samples::path("checkpoint.pt")}, 1, "a PyTorch checkpoint");
  check_fails({"run", d.model, "-i", one, "-o", d.path("out")}, 1,
              "missing input 'b=c' (float32[n])");
  check_fails({"run", d.model, "-i", one, "-i", one, "-i", one}, 1, "one input too many");
  check_fails({"run", d.model, "-i", "a=" + one, "-i", "a=" + one}, 1, "given twice");
  check_fails({"run", d.model, "-i", "x=" + one}, 1, "the model's inputs are 'a', 'b=c'");
  check_fails({"run", d.model, "-i", one, "-i", two, "-o", d.path("out")}, 1, "'n'");
  check_fails({"run", d.model, "-i", two, "--dim", "n=3"}, 1, "needs float32[3]");
  check_fails({"run", d.model, "--dim", "batch=3"}, 1, "the open ones are 'n'");
  CHECK(!std::filesystem::exists(d.path("out")));

  const Difference images(DType::f32, {3, 8, 8});
  save_npy(images.path("x.npy"), Array(DType::f32, {1, 8, 8, 3}).view());
  check_fails({"run", images.model, "-i", images.path("x.npy")}, 1,
              "float32[1,8,8,3], but the model needs float32[n,3,8,8] (the file looks like NHWC");
}

TEST_CASE("a wrong call gives status 2") {
  const Difference d;
  check_fails({}, 2, "Usage");
  check_fails({"walk"}, 2, "walk");
  check_fails({"run"}, 2, "MODEL");
  check_fails({"run", d.model, "--format", "csv"}, 2, "csv");
  check_fails({"run", d.model, "--threads", "0"}, 2, "--threads");
  check_fails({"run", d.model, "--dim", "n"}, 2, "NAME=N");
  check_fails({"bench", d.model, "--seconds", "nan"}, 2, "--seconds");
  check_holds(succeeds({"--version"}), version);
  check_holds(succeeds({"run", "--help"}), "--backend");
}

TEST_CASE("check compares values, NaNs, shapes and every data set") {
  const Difference d;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  check_fails({"check", d.path()}, 1, "no test_data_set_0");
  for (const std::string set : {"test_data_set_0/", "test_data_set_1/"}) {
    d.pb(set + "input_0.pb", {100, 0, nan});
    d.pb(set + "input_1.pb", {0, 0, 0});
    d.pb(set + "output_0.pb", {100.1F, 0.009F, nan});
  }
  check_holds(succeeds({"check", d.path()}), "1 of 1 passed");

  const auto check_mismatch = [&](Span<float> expected, const std::string& cause) {
    d.pb("test_data_set_1/output_0.pb", expected);
    check_fails({"check", d.path()}, 1, "test_data_set_1: output 0 'y': " + cause);
  };
  check_mismatch({100.12F, 0, nan}, "1 of 3 elements differ; at [0] got 100");
  check_mismatch({100, 0.011F, nan}, "1 of 3 elements differ; at [1]");
  check_mismatch({100, 0, 0}, "1 of 3 elements differ; at [2]");
  check_mismatch({100, nan, nan}, "1 of 3 elements differ; at [1]");
  check_mismatch({100, 0}, "got float32[3], expected float32[2]");
}

TEST_CASE("bench reports as text, as JSON and as a trace") {
  const Difference d;
  const std::string json = succeeds({"bench", d.model, "--seconds", "0", "--json"});
  for (const char* key : {R"({"median_us":)", R"("p99_us":)", R"("load_ms":)"})
    check_holds(json, key);
  check_holds(succeeds({"bench", d.model, "--seconds", "0", "--dim", "n=100", "--profile",
                        "--trace", d.path("trace.json")}),
              "GFLOP/s");
  check_holds(support::read_file(d.path("trace.json")), R"("ph":"X")");
}

TEST_CASE("bench takes a case folder") {
  const std::string folder = case_path("loops/grow_tensor");
  check_holds(succeeds({"bench", folder, "--seconds", "0", "--json"}), R"("mean_us":)");
  check_fails({"bench", folder, "-i", "x.npy"}, 2, "its own inputs");
}

TEST_CASE("a model that states no shapes takes them from its inputs, or from --shape") {
  const Difference d;
  auto model = detail::proto::read_model(d.model);
  for (auto& input : model.graph.inputs) input.type.shape.reset();
  const std::string path = d.write("shapeless.onnx", serialize(model));
  const std::string x = d.npy<float>("x.npy", {1, 2});
  check_holds(succeeds({"run", path, "-i", x, "-i", x}), "float32[2] = [0, 0]");
  check_fails({"inspect", path}, 1, "no shape for input 'a', 'b=c'");
  check_holds(succeeds({"inspect", path, "--shape", "a=4,1", "--shape", "b=c=3"}), "float32[4,3]");
}
