// Graphs that are built, transformed and run at run time.
#pragma once

#include <tenon/core/thread_pool.hpp>
#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/exec/session/typed_session.hpp>
#include <tenon/exec/sparse_weights.hpp>
#include <tenon/io/dot.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/declared.hpp>
#include <tenon/ops/non_max_suppression.hpp>
#include <tenon/ops/unique.hpp>
#include <tenon/plan/pin.hpp>
#include <tenon/rewrite/carry.hpp>
#include <tenon/rewrite/passes.hpp>
#include <tenon/rewrite/weights_as_inputs.hpp>
#include <tenon/sparsify/sparsify.hpp>
