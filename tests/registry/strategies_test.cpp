// Every strategy of a call, run on shards, gives the slices of the whole result. A rule's `value` is the kernel.

#include <array>

#include <gtest/gtest.h>

#include "core/layout/layout_text.h"
#include "core/steps/emit_call.h"
#include "core/strategy/enumerate.h"
#include "reshard/move.h"
#include "reshard/propagate.h"
#include "tests/registry/calls.h"
#include "tests/support/shards.h"

namespace shardwright {
namespace {

// Binds the local call afresh, so that it knows nothing of the strategy.
std::vector<Literal> kernel(Call call, const primitive::Invoke& invoke, std::span<const Literal* const> operands) {
  for (const auto& [name, value] : invoke.replaced) call.attributes[name] = value;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_read = call.inputs[i]->value != nullptr;
    call.inputs[i] = {operands[i]->type, is_read ? std::make_shared<const Literal>(*operands[i]) : nullptr};
  }
  return call_value(call, map_of(call), operands).value();
}

void expect_near(const Literal& got, const Literal& want) {
  ASSERT_EQ(to_text(got.type), to_text(want.type));
  for (std::int64_t i = 0; i < want.size(); ++i)
    ASSERT_NEAR(got.number(i), want.number(i), 1e-5 * std::abs(want.number(i)));
}

void check(const Call& call, const FactorMap& map, const Strategy& strategy, const Mesh& mesh, Draw& draw) {
  std::vector<Literal> wholes;
  std::vector<std::vector<Literal>> slices;
  std::string trace = call.op;
  for (int i = 0; i < call.inputs.size(); ++i) {
    const auto& [type, value] = *call.inputs[i];
    const Layout layout = input_layout(call, map, strategy, i);
    slices.push_back(draw.scattered(wholes.emplace_back(value ? *value : draw.tensor(type)), layout, mesh));
    trace += " " + to_text(layout, type.shape, mesh);
  }
  SCOPED_TRACE(trace);
  std::vector<RankProgram> programs;
  for (Rank rank = 0; rank < mesh.devices(); ++rank) {
    Builder builder;
    ValueIds operands;
    for (int i = 0; i < slices.size(); ++i) {
      operands.push_back(map.inputs[i].use == Use::tensor ? builder.constant(slices[i][rank]) : kAbsent);
    }
    const ValueIds results = emit_call(builder, {call, map, strategy, rank}, operands);
    programs.push_back(std::move(builder).finish({results.begin(), results.end()}));
  }
  const Outcome outcome = run_together(programs, std::bind_front(kernel, call));
  EXPECT_NEAR(outcome.received_bytes, call_cost(call, map, strategy, {1, 1}).total(equal_links(mesh)).bytes, 1e-6);

  std::vector<const Literal*> operands(wholes.size());
  for (std::size_t i = 0; i < wholes.size(); ++i) operands[i] = &wholes[i];
  const std::vector<Literal> expected = kernel(call, {}, operands);
  for (int i = 0; i < expected.size(); ++i) {
    const Layout layout = output_layout(map, strategy, i);
    for (Rank rank = 0; rank < mesh.devices(); ++rank) {
      expect_near(settled(outcome.outputs[i], layout, rank), slice_of(expected[i], layout, rank));
    }
  }
}

TEST(Strategies, GiveTheSlicesOfTheWholeResult) {
  const Mesh mesh = Mesh::parse("a=2,b=3");
  const SearchSpace space{{mesh.axes()}, Unevenness::any};
  Draw draw(1);
  for (const Call& call : {
           call_of("onnx.MatMul", {"2x1x3x4", "2x4x5"}),
           call_of("onnx.Gemm", {"4x2", "3x2", "3"}, {{"transB", "1"}, {"beta", "2.0"}}),
           call_of("onnx.Sub", {"4x1", "7"}),
           call_of("onnx.Softmax", {"3x7"}),
           call_of("onnx.ReduceLogSumExp", {"3x7", "[1]"}),
           call_of("onnx.Reshape", {"6x4", "[2, -1]"}),
           call_of("onnx.Slice", {"9x4", "[7]", "[0]", "[0]", "[-2]"}),
           call_of("onnx.Concat", {"5x2", "1x2", "4x2"}, {{"axis", "0"}}),
           call_of("onnx.Split", {"2x12", "[8, 4]"}, {{"axis", "1"}}),
           call_of("onnx.Tile", {"3x2", "[2, 3]"}),
           call_of("mindspore.FillV2", {"[5, 6]", "scalar"}),
           call_of("mindspore.ReduceMean", {"5x4x2"}, {{"axis", "[0, 2]"}}),
           call_of("mindspore.ReduceMin", {"5x4:int32"}, {{"axis", "1"}, {"keep_dims", "true"}}),
           call_of("mindspore.ReduceProd", {"2x4"}, {{"axis", "0"}}),
           call_of("mindspore.ArgMaxWithValue", {"3x13"}, {{"axis", "1"}}),
           call_of("mindspore.ArgMinWithValue", {"4x3"}),
           call_of("mindspore.LessEqual", {"5x1", "1x4"}),
       }) {
    const FactorMap map = map_of(call);
    std::vector<Cuts> cuts(map.factors.size());
    for (std::size_t i = 0; i < cuts.size(); ++i) {
      if (map.factors[i].size % 2 == 0) add_cut(cuts[i], 2, map.factors[i].size);
    }
    const std::vector<Strategy> strategies = enumerate_strategies(map, cuts, ~std::uint64_t{0}, space);
    EXPECT_GT(strategies.size(), 8) << call.op;
    for (const Strategy& strategy : strategies) ASSERT_NO_FATAL_FAILURE(check(call, map, strategy, mesh, draw));
  }
}

// The seconds of the collectives that bring the operands and run the call, and how many operands change layout.
std::pair<float, int> burden_of(const Call& call, const FactorMap& map, const Candidate& candidate,
                                const std::vector<std::optional<Layout>>& given, const Machine& machine) {
  double seconds = CallCost{0, candidate.cost.collectives}.total(machine).seconds;
  int changed = 0;
  for (int i = 0; i < given.size(); ++i) {
    if (!given[i]) continue;
    const Layout needed = input_layout(call, map, candidate.strategy, i);
    const Cost move = move_cost(map.inputs[i].type, given[i].value_or(Layout()), needed, machine);
    seconds += move.bytes > 0 ? move.seconds : 0;
    changed += given[i] != needed;
  }
  return {static_cast<float>(seconds), changed};
}

TEST(Strategies, TheOneChosenForGivenLayoutsIsValidAndNoneIsBetter) {
  const Mesh mesh = Mesh::parse("a=2,b=4");
  const Machine machine = equal_links(mesh);
  Draw draw(2);
  for (const Call& call : {
           call_of("onnx.MatMul", {"2x4x8", "8x4"}),
           call_of("onnx.Gemm", {"4x8", "8x4", "4"}),
           call_of("onnx.Sub", {"8x1", "8"}),
           call_of("onnx.Softmax", {"4x8"}),
           call_of("onnx.Reshape", {"8x4", "[2, -1]"}),
           call_of("onnx.Concat", {"4x8", "4x8"}, {{"axis", "0"}}),
       }) {
    const FactorMap map = map_of(call);
    for (int round = 0; round < 150; ++round) {
      std::vector<std::optional<Layout>> given(call.inputs.size());
      for (std::size_t i = 0; i < given.size(); ++i) {
        const Shape& shape = map.inputs[i].type.shape;
        const std::vector<Layout> layouts = enumerate_layouts(shape, std::vector<Cuts>(shape.size()), {{mesh.axes()}});
        if (map.inputs[i].use == Use::tensor && (i == 0 || draw.below(2) == 0))
          given[i] = layouts[draw.below(std::ssize(layouts))];
      }
      const Candidate best = best_candidate(call, map, given, machine, true);
      for (const Candidate& other : candidates_for(call, map, given, machine, true))
        ASSERT_LE(burden_of(call, map, best, given, machine), burden_of(call, map, other, given, machine)) << call.op;
      if (round % 10 == 0) {
        ASSERT_NO_FATAL_FAILURE(check(call, map, best.strategy, mesh, draw));
      }
    }
  }
}

TEST(Strategies, TheBoundOnMovesHidesNoBetterOne) {
  const std::vector<Call> calls{
      call_of("onnx.MatMul", {"6x12x8", "8x36"}),
      call_of("onnx.Gemm", {"24x5", "5x16", "16"}),
      call_of("onnx.Mul", {"48x1", "48x48"}),
      call_of("onnx.Add", {"144x144", "144x144"}),
      call_of("onnx.Reshape", {"8x12", "[2, 4, 3, 4]"}),
      call_of("onnx.Slice", {"9x4", "[7]", "[0]", "[0]", "[-2]"}),
      call_of("onnx.ReduceMax", {"12x2", "[0]"}),
  };
  Draw draw(3);
  for (int round = 0; round < 105; ++round) {
    const Call& call = calls[round % calls.size()];
    const FactorMap map = map_of(call);
    const Mesh mesh = Mesh::parse(std::array{"a=2,b=4", "a=3,b=2", "a=4,b=4", "a=2,b=2,c=2"}[draw.below(4)]);
    const Machine machine = round % 3 == 0   ? draw.unequal_links(mesh)
                            : round % 3 == 1 ? draw.pooled_ports(mesh)
                                             : equal_links(mesh, draw.below(2) * 1e-6);
    std::vector<std::optional<Layout>> given(call.inputs.size());
    std::string trace = call.op + " on " + mesh.text();
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (map.inputs[i].use != Use::tensor) continue;
      given[i] = draw.layout(map.inputs[i].type.shape, mesh, true);
      trace += " " + to_text(*given[i], map.inputs[i].type.shape, mesh);
    }
    const auto chosen = burden_of(call, map, best_candidate(call, map, given, machine, true), given, machine);
    for (const Candidate& other : candidates_for(call, map, given, machine, true))
      ASSERT_LE(chosen.first, burden_of(call, map, other, given, machine).first * (1 + 1e-6)) << trace;
  }
}

}  // namespace
}  // namespace shardwright
