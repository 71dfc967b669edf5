#include <algorithm>

#include <sys/mman.h>

#include <support/arrays.hpp>

#include <tenon/bench/roofline_plot.hpp>
#include <tenon/train.hpp>
#include <tenon/workbench.hpp>

using namespace tenon;
using support::random_array;

namespace {

enum class Slip : std::uint8_t {
  none,
  short_tail,
  long_tail,
  reads_past,
  changes_operand,
  wrong_slope
};

void like_first(Inference& in) { in.result(in[0].dtype, in[0].shape); }

/// `a * a * b`, in float32 only.
template <Slip Kind> constexpr Op product(std::string_view name) {
  return {.name = name,
          .min_operands = 2,
          .infer = like_first,
          .reference =
              [](const Call& call) {
                const auto* const a = call.operand<float>(0);
                const auto* const b = call.operand<float>(1);
                Index count = call.results[0].size();
                if (Kind == Slip::short_tail) count = count / 8 * 8;
                if (Kind == Slip::long_tail) count = (count + 7) / 8 * 8;
                for (Index i = 0; i < count; ++i) call.result<float>()[i] = a[i] * a[i] * b[i];
                if (Kind == Slip::reads_past) call.result<float>()[0] += 0 * a[count];
                if (Kind == Slip::changes_operand) call.operands[1].set(0, 9);
              },
          .derivative =
              [](Backward& step) {
                const Var a = step.operand(0);
                step.give(0, step.gradient() * (Kind == Slip::wrong_slope ? 2.02 : 2) * a *
                                 step.operand(1));
                step.give(1, step.gradient() * a * a);
              },
          .flops = [](Span<IntSpan> shapes) { return 2 * shapes[0][0]; }};
}

constexpr Op right = product<Slip::none>("right");
constexpr Op short_tail = product<Slip::short_tail>("short");
constexpr Op long_tail = product<Slip::long_tail>("long");
constexpr Op reads_past = product<Slip::reads_past>("past");
constexpr Op changes_operand = product<Slip::changes_operand>("changes");
constexpr Op wrong_slope = product<Slip::wrong_slope>("slope");

/// Adds each element's channel to it, on several threads.
constexpr Op add_channel{
    .name = "add_channel",
    .infer = like_first,
    .reference =
        [](const Call& call) {
          const ArrayView x = call.operands[0];
          call.in_parallel(x.size(), [&](Index first, Index last) {
            for (Index i = first; i < last; ++i)
              call.results[0].set(i, x.get<double>(i) + static_cast<double>(i % x.shape.back()));
          });
        },
    .bytes = [](Span<IntSpan>) { return Index{77}; },
    .channels_last = true};

/// A copy, which is a square of 0 and 1, and the magnitude of what is not negative.
constexpr Op unchanged{.name = "unchanged", .infer = like_first, .reference = [](const Call& call) {
                         const ArrayView x = call.operands[0];
                         for (Index i = 0; i < x.size(); ++i)
                           call.results[0].set(i, x.get<Index>(i));
                       }};

Profile profile_of(const Graph& graph, Span<Array> inputs) {
  Profile profile;
  Session(graph).run(inputs, {}, &profile);
  return profile;
}

} // namespace

TEST_CASE("a kernel that slips is reported as wrong, with no time") {
  const KernelReport report =
      compare_kernels([](Span<Var> x) { return x[0] * x[0] * x[1]; },
                      {&right, &short_tail, &long_tail, &reads_past, &changes_operand},
                      {{{64}, {64}}}, {.seconds = 0});
  REQUIRE(report.rows.size() == 6);
  const char* const faults[] = {"",
                                "",
                                "on [3] [3], element 0 of 3 is NaN or unwritten",
                                "on [3] [3], it writes outside its result",
                                "on [64] [64], element 0 of 64 is NaN",
                                "on [64] [64], it changes operand 1"};
  for (std::size_t i = 0; i < report.rows.size(); ++i) {
    const KernelReport::Row& row = report.rows[i];
    CHECK_MESSAGE(row.fault.starts_with(faults[i]), row.fault);
    CHECK(row.fault.empty() == (i < 2));
    CHECK(row.samples.empty() == (i >= 2));
    CHECK(row.flops == 2 * 64);
    CHECK(row.bytes == 3 * 64 * 4);
  }
  CHECK(!report.all_are_right());
}

TEST_CASE("integer operands reach past 1, and bytes below 0") {
  const auto is_right = [](Var (*baseline)(Span<Var>), DType dtype) {
    return compare_kernels(baseline, {&unchanged}, {{{64}}}, {.seconds = 0, .types = {dtype}})
        .all_are_right();
  };
  CHECK(!is_right([](Span<Var> x) { return x[0] * x[0]; }, DType::i32));
  CHECK(!is_right([](Span<Var> x) { return abs(x[0]); }, DType::i8));
  CHECK(is_right([](Span<Var> x) { return gather(x[0].graph().integers({0, 1}), x[0]); },
                 DType::i64));
}

TEST_CASE("a channels-last operator gets its layout on every back end, and no copy between "
          "convolutions") {
  const Array x = random_array(DType::f32, {2, 5, 3, 4}, 1);
  const Array channels = Array::of<float>({5, 1, 1}, {0, 1, 2, 3, 4});
  const auto baseline = [&](Span<Var> in) {
    return in[0] + in[0].graph().param("channels", channels);
  };
  Graph g;
  const Var input = g.input("x", DType::f32, x.shape());
  g.output("y", g.add(add_channel, {input}));
  g.output("expected", baseline({input}));
  for (const Vec<Array>& results :
       {evaluate(g, {x}), Session(g).run({x}), Session(g, {.threads = 3}).run({x})})
    support::check_close(results[0].view(), results[1].view());
  CHECK(compare_kernels(baseline, {&add_channel}, {{x.shape()}}, {.seconds = 0, .threads = 2})
            .all_are_right());

  Graph net;
  const Var w = net.param("w", random_array(DType::f32, {5, 5, 1, 1}, 2));
  net.output("y", conv(net.add(add_channel, {conv(net.input("x", DType::f32, x.shape()), w)}), w));
  const Profile steps = profile_of(net, {x});
  const auto own = std::ranges::find(steps, "add_channel", &ProfileEvent::kernel);
  REQUIRE(own != steps.end());
  CHECK((own[-1].kernel == "conv" && own[1].kernel == "conv"));
  CHECK(own->bytes == 77);
}

TEST_CASE("the gradient of an operator that has only float32 is checked") {
  const Vec<Array> inputs{random_array(DType::f32, {9}, 1), random_array(DType::f32, {9}, 2)};
  for (const Op* op : {&right, &wrong_slope}) {
    Graph g;
    const Var a = g.input("a", DType::f32, {9});
    g.output("y", tanh(g.add(*op, {a + 1, g.input("b", DType::f32, {9})})));
    CHECK(check_gradients(g, inputs, {"@inputs"}).passed == (op == &right));
  }
}

TEST_CASE("a profile counts the rows that a lookup picks, and a GELU's arithmetic") {
  Graph g;
  const Var table = g.param("table", Array(DType::f32, {1000, 16}));
  g.output("y", gelu(gather(table, g.input("ids", DType::i64, {3}), 0)));
  const Profile steps = profile_of(g, {Array(DType::i64, {3})});
  REQUIRE(steps.size() == 2);
  CHECK(steps[0].bytes == 3 * 8 + 2 * 3 * 16 * 4);
  CHECK(steps[1].flops > 20 * 3 * 16);
}

TEST_CASE("a roofline plot puts a point by its rate and intensity, and keeps its name text") {
  // The axes span 0.1 to 100 from 70 to 660, and 10 to 1000 from 465 to 25.
  const std::string svg =
      detail::RooflinePlot({{"<a>", "b&c", {100'000, 10'000}, 1e-6}, {"copy", "", {0, 8}, 1}},
                           {200e9, {{"memory", 20e9}}})
          .svg();
  CHECK(svg.find(R"(cx="463.33" cy="245")") != std::string::npos);
  CHECK(svg.find("&#60;a&#62;") != std::string::npos);
  CHECK(svg.find("b&#38;c") != std::string::npos);
  CHECK(svg.find("copy") == std::string::npos);
}

TEST_CASE("counters give the mean of a call, where the machine has them") {
  // Page faults are counted by Linux itself, so virtual machines have them too.
  detail::EventCounters counters({{"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}});
  constexpr Index pages = 100;
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* const memory =
      mmap(nullptr, pages * page_bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  counters.count(pages, [&] {
    for (std::size_t page = 0; page < pages; ++page)
      static_cast<volatile char*>(memory)[page * page_bytes] = 1;
  });
  munmap(memory, pages * page_bytes);
  const std::vector<EventCount> counts = counters.for_one_call();
  REQUIRE(counts.size() == (counters.empty() ? 0 : 1));
  for (const EventCount& faults : counts) CHECK((faults.count > 0 && faults.count < 2));
}
