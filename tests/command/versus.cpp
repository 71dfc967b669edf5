#include <initializer_list>

#include <sys/stat.h>

#include <tenon/io/onnx/save.hpp>
#include <tenon/ops/operators.hpp>

#include "tenon.hpp"

using namespace command;

namespace {

/// As Google Benchmark writes it, with a mean after the repetitions.
std::string results(const std::string& name, std::initializer_list<int> times,
                    const std::string& unit = "us") {
  std::string text = R"({"context": {}, "benchmarks": [)";
  for (const int time : times)
    text +=
        tenon::detail::join(R"({"name": ")", name, R"(", "run_type": "iteration", "real_time": )",
                            time, R"(, "time_unit": ")", unit, "\"},");
  return text + R"({"name": "mean", "run_type": "aggregate", "real_time": 0}]})";
}

} // namespace

TEST_CASE("versus gives a ratio or no difference, and fails only on what it is asked to") {
  const support::ScratchFolder folder;
  const std::string old = folder.write("old.json", results("a", {100, 101, 99, 100, 300}));
  const std::string same =
      folder.write("same.json", results("a", {99000, 102000, 100000, 98000, 101000}, "ns"));
  const std::string slow = folder.write("slow.json", results("a", {420, 400, 401, 399, 400}));
  check_holds(succeeds({"versus", old, same, "--fail-above", "0"}), "no difference");
  check_holds(succeeds({"versus", old, slow}), "4x slower");
  check_holds(succeeds({"versus", slow, old, "--fail-above", "5"}), "4x faster");
  succeeds({"versus", old, slow, "--fail-above", "400"});
  check_fails({"versus", old, slow, "--fail-above", "5"}, 1, "more than 5% slower");
  for (const std::string& doubtful : {results("a", {100}), results("b", {100, 100, 100, 100})})
    check_fails({"versus", old, folder.write("new.json", doubtful), "--fail-above", "5"}, 1,
                "1 of the benchmarks");
}

TEST_CASE("versus refuses what is not a file of results") {
  const support::ScratchFolder folder;
  const std::string old = folder.write("old.json", results("a", {1}));
  for (const std::string& bad :
       {std::string("{"), std::string("[]"), std::string(R"({"benchmarks": [1]})"),
        results("a", {-1}), results("a", {1}, "days"), results("a", {})})
    check_fails({"versus", old, folder.write("bad.json", bad)}, 1, "bad.json");
  check_fails({"versus", old, "model.onnx"}, 2, "both");
}

TEST_CASE("versus runs two programs in turns") {
  const support::ScratchFolder folder;
  const auto program = [&](const std::string& name, int time) {
    const std::string path =
        folder.write(name, "#!/bin/sh\nprintf " + std::to_string(time) + " >>\"$1\"\necho '" +
                               results("a", {time}) + "'\n");
    REQUIRE(chmod(path.c_str(), S_IRWXU) == 0);
    return path;
  };
  check_holds(succeeds({"versus", "--run", program("the old", 1), program("new's", 2), "--seconds",
                        "0", "--argument", folder.path("log")}),
              "2x slower");
  CHECK(support::read_file(folder.path("log")) == "122112211221");
}

TEST_CASE("bench and versus write what versus reads, and bench draws a roofline") {
  const support::ScratchFolder folder;
  const std::string model = case_path("emit/many_operators/model.onnx");
  const std::string out = folder.path("out.json");
  succeeds({"bench", model, "--seconds", "0", "--cold", "--benchmark-out", out, "--roofline",
            folder.path("plot.svg")});
  check_holds(support::read_file(folder.path("plot.svg")), "<circle");
  check_holds(succeeds({"versus", out, out, "--fail-above", "0"}), "no difference");
  succeeds({"versus", model, model, "--seconds", "0", "--benchmark-out", out});
  check_holds(succeeds({"versus", out, out}), "new/model");
}

TEST_CASE("versus reads the NaN and Infinity that Google Benchmark writes") {
  const support::ScratchFolder folder;
  std::string text = results(R"(\"NaN)", {7, 7, 7, 7});
  text.insert(text.size() - 3, R"(, "misses": NaN, "rate": -Infinity)");
  const std::string file = folder.write("old.json", text);
  check_holds(succeeds({"versus", file, file, "--fail-above", "0"}), "NaN");
}

TEST_CASE("versus sizes an open model to match a fixed one, and says if they differ") {
  const support::ScratchFolder folder;
  const std::string open = folder.path("open.onnx");
  const std::string fixed = folder.path("fixed.onnx");
  tenon::Graph g;
  g.output("y", g.input("x", tenon::DType::f32, {g.symbol("n")}) * 2);
  tenon::onnx::save(open, g);
  succeeds({"optimize", open, "-o", fixed, "--dim", "n=8"});
  const Result alike = run_tenon({"versus", open, fixed, "--dim", "n=8", "--seconds", "0"});
  CHECK((alike.status == 0 && alike.err.empty()));
  check_holds(run_tenon({"versus", open, fixed, "--seconds", "0"}).err,
              "input 0 is [1] for the old model, but [8] for the new one");
}
