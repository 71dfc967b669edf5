// Tensors, eager expressions and declared models.
#pragma once

// First, so that a compile error lists the fewest includes.
#include <tenon/expr/refusal.hpp>

#include <tenon/core/flush_subnormals.hpp>
#include <tenon/exec/model/bounded_model.hpp>
#include <tenon/exec/model/model.hpp>
#include <tenon/expr/apply_op.hpp>
#include <tenon/expr/control.hpp>
#include <tenon/expr/einsum.hpp>
#include <tenon/expr/family.hpp>
#include <tenon/expr/foreign_views.hpp>
#include <tenon/expr/sources.hpp>
#include <tenon/expr/sparse.hpp>
#include <tenon/expr/state.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/ops/declared.hpp>
#include <tenon/rewrite/transformed.hpp>
