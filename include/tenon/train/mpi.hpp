// Data-parallel training. This header alone needs MPI, and the program calls MPI_Init itself.
//
// Each rank trains on its own equal share of every batch, with `mpi::average` as
// `TrainOptions::combine`, starting from weights that `mpi::broadcast` has made the same.
#pragma once

#include <climits>

#include <mpi.h>

#include <tenon/core/weights.hpp>
#include <tenon/ops/axes.hpp>
#include <tenon/ops/slice.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

inline int mpi_rank_count() {
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized == 0) fail(ErrorKind::bad_input, "MPI_Init has not been called");
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return ranks;
}

inline int mpi_count(Index count) {
  if (count > INT_MAX)
    fail(ErrorKind::unsupported, count, " items are too many for one MPI message");
  return static_cast<int>(count);
}

inline void sum_over_ranks(const Call& call) {
  const ArrayView own = call.operands[0];
  if (MPI_Allreduce(own.data, call.results[0].data, mpi_count(own.size()),
                    own.dtype == DType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD) != MPI_SUCCESS)
    fail(ErrorKind::bad_input, "MPI_Allreduce failed");
}

inline constexpr Op all_reduce =
    built_in({.name = "mpi_all_reduce",
              .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
              .reference = sum_over_ranks});

} // namespace detail

namespace mpi {

/// The mean of each value over all the ranks. They travel as one message, inside the step's graph.
///
///     Trainer trainer(model, mpi::broadcast(weights), Sgd{}, {.combine = mpi::average});
inline Vec<Var> average(Span<Var> values) {
  DType dtype = DType::f32;
  for (const Var value : values) {
    if (!value->is_static())
      detail::fail(ErrorKind::unsupported, "mpi::average: the loss must have a constant shape");
    if (value.dtype() == DType::f64) dtype = DType::f64;
  }
  Vec<Var> parts;
  for (const Var value : values) parts.push_back(reshape(cast(value, dtype), {value->size()}));
  const Var sums = values[0].graph().add(detail::all_reduce, {concat(parts, 0)});
  Vec<Var> means;
  Index start = 0;
  for (const Var value : values) {
    const Var own = reshape(slice(sums, 0, start, start + value->size()), value.shape());
    means.push_back(cast(own / detail::mpi_rank_count(), value.dtype()));
    start += value->size();
  }
  return means;
}

/// The first rank's weights, so that all start alike: `mpi::broadcast(initial_weights(model))`.
/// Every rank passes the same names, types and shapes.
inline Weights broadcast(const Weights& weights) {
  Weights shared = weights;
  if (detail::mpi_rank_count() == 1) return shared;
  std::map<const void*, Array> ties;
  for (auto& [name, value] : shared) {
    if (!value.has_value()) continue;
    Array copy = value.clone();
    if (shared.tied.contains(name)) copy = ties.try_emplace(value.data(), copy).first->second;
    value = copy;
    if (MPI_Bcast(value.data(), detail::mpi_count(value.bytes()), MPI_BYTE, 0, MPI_COMM_WORLD) !=
        MPI_SUCCESS)
      detail::fail(ErrorKind::bad_input, "MPI_Bcast failed for weight '", name, "'");
  }
  return shared;
}

} // namespace mpi
} // namespace tenon::inline TENON_ABI
