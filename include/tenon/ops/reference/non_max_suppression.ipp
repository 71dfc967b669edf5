#include <tenon/core/numerics/ranking.hpp>
#include <tenon/ops/non_max_suppression.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The boxes that have been kept, in blocks that the compiler compares with a box all at once.
class KeptBoxes {
public:
  /// `corners` are two opposite ones, in either order. Returns false, and does not keep the box,
  /// if its intersection over union with one that is kept exceeds `max_overlap`.
  bool add(const float* corners, float max_overlap) {
    const Box box(corners);
    // The spare lanes hold empty boxes, which overlap nothing.
    for (const Block& block : blocks_)
      if (block.hides(box, max_overlap)) return false;
    if (count_ % lanes == 0) blocks_.push_back({});
    Block& block = blocks_.back();
    for (int axis = 0; axis < 2; ++axis) {
      block.low[axis][count_ % lanes] = box.low[axis];
      block.high[axis][count_ % lanes] = box.high[axis];
    }
    block.area[count_++ % lanes] = box.area;
    return true;
  }

  Index size() const { return count_; }

private:
  static constexpr int lanes = 8;

  struct Box {
    float low[2];
    float high[2];
    float area;

    explicit Box(const float* corners)
        : low{lesser(corners[0], corners[2]), lesser(corners[1], corners[3])},
          high{corners[2] < corners[0] ? corners[0] : corners[2],
               corners[3] < corners[1] ? corners[1] : corners[3]},
          area((high[0] - low[0]) * (high[1] - low[1])) {}
  };

  struct Block {
    float low[2][lanes];
    float high[2][lanes];
    float area[lanes];

    bool hides(const Box& box, float max_overlap) const {
      // Boxes that share nothing have an overlap of zero, which only a negative limit is below.
      if (max_overlap < 0) return true;
      int found = 0;
      // Unrolled, Clang would no longer see a loop to turn into vectors.
#pragma GCC unroll 1
      for (int i = 0; i < lanes; ++i) {
        const auto side = [&](int axis) {
          return lesser(high[axis][i], box.high[axis]) - greater_of(low[axis][i], box.low[axis]);
        };
        const float shared = side(0) * side(1);
        found |= int{side(0) > 0} & int{side(1) > 0} &
                 int{shared / (area[i] + box.area - shared) > max_overlap};
      }
      return found != 0;
    }
  };

  Vec<Block> blocks_;
  Index count_ = 0;
};

TENON_DECL Vec<Array> evaluate_non_max_suppression(const DynamicCall& call) {
  const IntSpan shape = call.operands[1].shape();
  const Index count = shape[2];
  const auto most = call.operands[2].get<Index>(0);
  const auto max_overlap = call.operands[3].get<float>(0);
  const bool has_threshold = call.operands.size() > 4;
  const float threshold = has_threshold ? call.operands[4].get<float>(0) : 0;
  const Cancellation cancellation = call.limits.cancellation();
  const Buffer room(call.operands[1].size() == 0 ? 0 : 2 * count * Index{sizeof(Ranked)});
  auto* const candidates = reinterpret_cast<Ranked*>(room.data());
  Ints selected;
  for (Position at(shape.first(2)); at && count != 0; ++at) {
    const float* const boxes = call.operands[0].values<float>().data() + at[0] * count * 4;
    const float* const scores = call.operands[1].values<float>().data() + at.flat() * count;
    Index found = 0;
    // A score of NaN comes last, so that its box hides no other.
    for (Index box = 0; box < count; ++box)
      if (!has_threshold || scores[box] > threshold)
        candidates[found++] = {sort_key(-scores[box]), box};
    const Ranked* const best = sort_ranked(candidates, candidates + found, found);
    KeptBoxes kept;
    for (Index i = 0; i < found && kept.size() < most; ++i) {
      cancellation.check();
      if (kept.add(boxes + 4 * best[i].position, max_overlap))
        selected.append({at[0], at[1], best[i].position});
    }
  }
  return {Array::of<Index>({selected.size() / 3, 3}, selected)};
}

} // namespace tenon::inline TENON_ABI::detail
