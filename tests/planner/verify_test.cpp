// The step's verifier passes what the planner makes, and names each way in which a program can be broken.

#include "planner/step/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "planner/bind/bind.h"
#include "planner/meshes.h"
#include "registry/registry.h"

namespace shardwright {
namespace {

using testing::HasSubstr;

// y = Tanh(x w) w: the weight is read twice, so its gradient is a sum.
Graph tied_perceptron() {
  Graph graph;
  const auto apply = [&](const std::string& op, std::vector<TensorId> inputs, const std::string& name) {
    const TensorId result = graph.tensors.add({.name = name});
    graph.nodes.add({.op = op, .opset = 21, .name = name, .inputs = std::move(inputs), .outputs = {result}});
    return result;
  };
  const TensorId x = graph.tensors.add({"x", Role::input, TensorType{DType::float32, {8, 16}}});
  const TensorId w = graph.tensors.add({"w", Role::parameter, TensorType{DType::float32, {16, 16}}});
  graph.inputs = {x};
  graph.outputs = {apply("onnx.MatMul", {apply("onnx.Tanh", {apply("onnx.MatMul", {x, w}, "h")}, "a"), w}, "y")};
  return graph;
}

Stage fully_sharded(const Graph& graph, const Registry& registry) {
  const Request request{.cluster = {.device = {1e9, 1e9, 1e9}, .link = {.bandwidth = 1e9}},
                        .training = Training{.microbatches = std::nullopt},
                        .recipe = parse_recipe("dp=2,zero=3,microbatch=2,recompute=none")};
  return plan_for_recipe(bind_graph(graph, registry, {}), std::nullopt, request).best.whole;
}

class StepVerifier : public testing::Test {
 protected:
  std::vector<Step>::iterator first(Action action) { return std::ranges::find(program_.steps, action, &Step::action); }
  std::string fault() const { return verify(program_, stage_.task, stage_.assignment).value_or("none"); }

  Registry registry_{Sources::built_in(SHARDWRIGHT_BUILD_DIR), {}};
  Graph graph_ = tied_perceptron();
  Stage stage_ = fully_sharded(graph_, registry_);
  StepProgram program_ = stage_.step.value_or(StepProgram());
};

TEST_F(StepVerifier, PassesThePlannersProgram) { EXPECT_EQ(fault(), "none"); }

TEST_F(StepVerifier, FindsAReadOfAGatherThatWasNotAwaited) {
  program_.steps.erase(first(Action::wait));
  EXPECT_THAT(fault(), HasSubstr("reads a value in flight"));
}

TEST_F(StepVerifier, FindsStepsOutOfOrder) {
  std::iter_swap(first(Action::forward), first(Action::backward));
  EXPECT_THAT(fault(), HasSubstr("before that is made"));
}

TEST_F(StepVerifier, FindsAnOperandInAnotherLayout) {
  const std::int32_t stored = program_.values[first(Action::start)->operands[0]].layout;
  program_.values[first(Action::forward)->operands[0]].layout =
      program_.values[first(Action::start)->results[0]].layout;
  ASSERT_NE(program_.values[first(Action::start)->results[0]].layout, stored);
  EXPECT_THAT(fault(), HasSubstr("another layout"));
}

TEST_F(StepVerifier, FindsAUseThatIsCountedTwice) {
  const auto sum = first(Action::accumulate);
  sum->operands[0] = sum->operands[1];
  EXPECT_THAT(fault(), HasSubstr("each use of its tensor once"));
}

TEST_F(StepVerifier, FindsAWeightThatIsNeverUpdated) {
  const auto update = first(Action::update);
  update->action = Action::load;
  EXPECT_THAT(fault(), HasSubstr("not updated once"));
}

}  // namespace
}  // namespace shardwright
