// The promises at the top of the C header. What plans say is tested from Python, through the same functions.

#include <array>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <shardwright/shardwright.h>

namespace {

using testing::HasSubstr;

constexpr const char* kRequest = R"({"mesh": "dp=2,tp=2", "pins": {"x": "[dp, tp]"}})";

// Empty if there is no error.
std::string outcome(sw_error* error) {
  const std::string text = error ? std::string(sw_error_code(error)) + ": " + sw_error_message(error) : "";
  sw_error_free(error);
  return text;
}

std::string program_of(const sw_plan* plan) {
  char* text = nullptr;
  EXPECT_EQ(outcome(sw_plan_program(plan, 3, &text)), "");
  const std::string copy = text ? text : "";
  sw_text_free(text);
  return copy;
}

void keep_warning(void* warnings, int32_t level, const char* message) {
  if (level == SW_LOG_WARNING) *static_cast<std::string*>(warnings) += message;
}

// The reshape is a plugin's, and the last operator has no rule.
struct CApi : testing::Test {
  sw_engine* engine = nullptr;
  sw_graph* graph = nullptr;
  sw_plan* plan = nullptr;

  void SetUp() override {
    ASSERT_EQ(outcome(sw_engine_new(nullptr, nullptr, nullptr, &engine)), "");
    ASSERT_EQ(outcome(sw_graph_new(&graph)), "");
    for (const char* tensor :
         {R"({"name": "x", "role": "input", "shape": [8, 16]})",
          R"({"name": "to", "role": "constant", "shape": [3], "dtype": "int64", "value": [8, 4, 4]})"})
      ASSERT_EQ(outcome(sw_graph_add_tensor(graph, tensor)), "");
    for (const char* node : {R"({"op": "onnx.Reshape", "inputs": ["x", "to"], "outputs": ["heads"]})",
                             R"({"op": "my.Odd", "inputs": ["heads"], "outputs": [{"name": "y", "shape": [2]}]})"})
      ASSERT_EQ(outcome(sw_graph_add_node(graph, node)), "");
    ASSERT_EQ(outcome(sw_graph_add_output(graph, "y")), "");
  }

  void TearDown() override {
    sw_engine_free(engine);
    sw_graph_free(graph);
    sw_plan_free(plan);
  }
};

TEST_F(CApi, APlanOutlivesItsEngineAndGraph) {
  ASSERT_EQ(outcome(sw_plan_new(engine, graph, kRequest, nullptr, nullptr, &plan)), "");
  const std::string before = program_of(plan);
  sw_engine_free(std::exchange(engine, nullptr));
  sw_graph_free(std::exchange(graph, nullptr));
  EXPECT_THAT(before, HasSubstr("invoke"));
  EXPECT_EQ(program_of(plan), before);
}

TEST_F(CApi, OnlyAPlanForTrainingHasAStep) {
  char* text = nullptr;
  ASSERT_EQ(outcome(sw_plan_new(engine, graph, kRequest, nullptr, nullptr, &plan)), "");
  EXPECT_THAT(outcome(sw_plan_step(plan, &text)), HasSubstr("invalid_input: only a plan for training"));
  EXPECT_THAT(outcome(sw_plan_step_text(nullptr, &text)), HasSubstr("the plan is NULL"));
  EXPECT_EQ(text, nullptr);

  sw_plan_free(std::exchange(plan, nullptr));
  sw_graph_free(std::exchange(graph, nullptr));
  ASSERT_EQ(outcome(sw_graph_new(&graph)), "");
  ASSERT_EQ(outcome(sw_graph_add_tensor(graph, R"({"name": "x", "role": "input", "shape": [8, 16]})")), "");
  ASSERT_EQ(outcome(sw_graph_add_tensor(graph, R"({"name": "w", "role": "parameter", "shape": [16, 16]})")), "");
  ASSERT_EQ(outcome(sw_graph_add_node(graph, R"({"op": "onnx.MatMul", "inputs": ["x", "w"], "outputs": ["y"]})")), "");
  ASSERT_EQ(outcome(sw_graph_add_output(graph, "y")), "");
  const char* request = R"({"recipe": {"dp": 2, "zero": 3}, "training": {}})";
  ASSERT_EQ(outcome(sw_plan_new(engine, graph, request, nullptr, nullptr, &plan)), "");
  ASSERT_EQ(outcome(sw_plan_step(plan, &text)), "");
  EXPECT_THAT(text, HasSubstr(R"({"format":"shardwright.step_program","version":1,)"));
  sw_text_free(text);
}

TEST_F(CApi, ThreadsShareEveryObject) {
  ASSERT_EQ(outcome(sw_plan_new(engine, graph, kRequest, nullptr, nullptr, &plan)), "");
  const std::string expected = program_of(plan);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 10; ++round) {
        const std::string name = std::to_string(10 * thread + round);
        const std::string unused = R"({"name": ")" + name + R"(", "role": "parameter", "shape": [4]})";
        EXPECT_EQ(outcome(sw_graph_add_tensor(graph, unused.c_str())), "");
        sw_plan* own = nullptr;
        EXPECT_EQ(outcome(sw_plan_new(engine, graph, kRequest, nullptr, nullptr, &own)), "");
        EXPECT_EQ(program_of(own), expected);
        EXPECT_EQ(program_of(plan), expected);
        sw_plan_free(own);
      }
    });
  }
}

// No query comes before the threads', so they also meet at whatever is loaded on first use.
TEST_F(CApi, ThreadsGetTheAnswersThatOneGets) {
  const auto answers = [&] {
    std::string all;
    for (const char* query : {R"({"op": "onnx.Softmax", "inputs": [{"shape": [4, 8]}], "mesh": "tp=2"})",
                              R"({"op": "mindspore.ReduceSum", "inputs": [{"shape": [4, 8]}], "devices": 4})",
                              R"({"tile": {"op": "ReduceSum", "inputs": [{"shape": [64, 1024], "dtype": "float32"}],
                                           "attrs": {"axis": [1]}, "soc": "Ascend910A"}})"}) {
      char* answer = nullptr;
      EXPECT_EQ(outcome(sw_query(engine, query, &answer)), "");
      EXPECT_THAT(answer, HasSubstr(R"("ok":true)"));
      all += answer ? answer : "";
      sw_text_free(answer);
    }
    return all;
  };
  std::array<std::string, 4> found;
  {
    std::array<std::jthread, 4> threads;
    for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread([&, i] { found[i] = answers(); });
  }
  EXPECT_THAT(found, testing::Each(answers()));
}

TEST_F(CApi, EachEngineLogsToItsOwnCallback) {
  std::string used, idle;
  sw_engine *first = nullptr, *second = nullptr;
  ASSERT_EQ(outcome(sw_engine_new("{}", keep_warning, &used, &first)), "");
  ASSERT_EQ(outcome(sw_engine_new("{}", keep_warning, &idle, &second)), "");
  testing::internal::CaptureStderr();
  EXPECT_EQ(outcome(sw_plan_new(first, graph, kRequest, nullptr, nullptr, &plan)), "");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(used, HasSubstr("my.Odd"));
  EXPECT_EQ(idle, "");
  sw_engine_free(first);
  sw_engine_free(second);
}

TEST_F(CApi, AnExceptionFromACallbackBecomesAnError) {
  sw_engine* throwing = nullptr;
  const auto log = [](void*, int32_t, const char*) { throw std::runtime_error("the host's"); };
  ASSERT_EQ(outcome(sw_engine_new(nullptr, log, nullptr, &throwing)), "");
  EXPECT_EQ(outcome(sw_plan_new(throwing, graph, kRequest, nullptr, nullptr, &plan)), "internal: the host's");
  EXPECT_EQ(plan, nullptr);
  sw_engine_free(throwing);
}

TEST_F(CApi, BadArgumentsAreErrors) {
  char* text = nullptr;
  sw_engine* other = engine;
  EXPECT_THAT(outcome(sw_engine_new(R"({"rule": []})", nullptr, nullptr, &other)), HasSubstr("unknown key 'rule'"));
  EXPECT_EQ(other, nullptr);
  EXPECT_THAT(outcome(sw_graph_add_node(graph, "{")), HasSubstr("invalid_json"));
  EXPECT_THAT(outcome(sw_graph_add_output(graph, "head")), HasSubstr("no tensor 'head'"));
  EXPECT_THAT(outcome(sw_graph_new(nullptr)), HasSubstr("NULL"));
  EXPECT_THAT(outcome(sw_query(engine, nullptr, &text)), HasSubstr("NULL"));
  EXPECT_THAT(outcome(sw_plan_summary(nullptr, &text)), HasSubstr("NULL"));
  EXPECT_THAT(outcome(sw_plan_new(engine, graph, R"({"mesh": "tp=2", "memory": 8})", nullptr, nullptr, &plan)),
              HasSubstr("out_of_memory"));
  ASSERT_EQ(outcome(sw_plan_new(engine, graph, kRequest, nullptr, nullptr, &plan)), "");
  EXPECT_THAT(outcome(sw_plan_program(plan, 4, &text)), HasSubstr("no rank 4"));
  EXPECT_THAT(outcome(sw_plan_emit(plan, "unused")), HasSubstr("model file"));
}

TEST_F(CApi, ARefusedQueryIsAnAnswer) {
  char* answer = nullptr;
  ASSERT_EQ(outcome(sw_query(engine, R"({"op": "my.Odd", "mesh": "tp=2"})", &answer)), "");
  EXPECT_THAT(answer, HasSubstr(R"("ok":false,"error":{"code":"unknown_operator")"));
  sw_text_free(answer);
}

}  // namespace
