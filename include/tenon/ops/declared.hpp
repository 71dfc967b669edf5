// Every operator that a `Model` can run, through common.hpp or directly. runtime.hpp adds those
// that only a `Session` can.
#pragma once

#include <tenon/ops/activations.hpp>
#include <tenon/ops/batch_norm_training.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/couple_pairs.hpp>
#include <tenon/ops/cumsum.hpp>
#include <tenon/ops/einsum.hpp>
#include <tenon/ops/fft.hpp>
#include <tenon/ops/group_norm.hpp>
#include <tenon/ops/indexed.hpp>
#include <tenon/ops/linalg.hpp>
#include <tenon/ops/non_zero.hpp>
#include <tenon/ops/outline.hpp>
#include <tenon/ops/quantized.hpp>
#include <tenon/ops/range.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/resize.hpp>
#include <tenon/ops/sort.hpp>
#include <tenon/ops/sources.hpp>
#include <tenon/ops/state.hpp>
#include <tenon/ops/statistics.hpp>
#include <tenon/ops/top_k.hpp>
#include <tenon/ops/tree_ensemble.hpp>
#include <tenon/ops/weighted_gather.hpp>
