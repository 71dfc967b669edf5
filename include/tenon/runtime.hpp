// Graphs that are built, transformed and run at run time.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/exec/session.hpp>
#include <tenon/exec/typed_session.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/rewrite/passes.hpp>
