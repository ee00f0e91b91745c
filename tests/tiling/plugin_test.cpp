// The built plugin, through its C ABI: formats, the adapter's node, ONNX's operators and the CANN bridge.
#include <fstream>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

#include "tests/tiling/calls.h"
#include "tiling/cann_libraries.h"
#include "tiling/catalogue.h"

namespace shardwright::tiling::testing {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

struct Answer {
  std::int32_t status = SW_OK;
  std::string reason, op_type, node_text, data;
  sw_run_info info{};
  Shape workspaces, shape;

  json node() const { return status == SW_OK ? json::parse(node_text) : json(reason); }
  static Answer& at(void* context) { return *static_cast<Answer*>(context); }

  sw_tile_answer callbacks() {
    return {.size = sizeof(sw_tile_answer),
            .context = this,
            .reason = [](void* self, const char* text) { at(self).reason = text; },
            .run_info =
                [](void* self, const sw_run_info* given) {
                  at(self).info = *given;
                  at(self).data.assign(given->tiling_data, given->tiling_data + given->tiling_data_size);
                  at(self).workspaces.assign(given->workspaces, given->workspaces + given->workspace_count);
                },
            .op_type = [](void* self, const char* text) { at(self).op_type = text; },
            .node = [](void* self, const char* text) { at(self).node_text = text; },
            .device_shape = [](void* self, std::int32_t rank,
                               const Int* extents) { at(self).shape.assign(extents, extents + rank); }};
  }
};

Answer tile(const TestCall& call, sw_tile_request request = {}) {
  const sw_call view = call.view();
  request.size = sizeof request;
  request.call = &view;
  if (request.soc == nullptr) request.soc = "Ascend910B1";
  Answer answer;
  const sw_tile_answer callbacks = answer.callbacks();
  answer.status = built_tiler().tile(&request, &callbacks);
  return answer;
}

// The shape as text, or the reason for a refusal.
std::string on_device(const Shape& shape, const char* from, const char* to, std::int32_t dtype = SW_FLOAT16) {
  Answer answer;
  const sw_tile_answer callbacks = answer.callbacks();
  const TestCall call = TestCall("").in(shape, dtype, to);
  return built_tiler().device_shape(call.view().inputs[0], from, &callbacks) == SW_OK ? to_text(answer.shape)
                                                                                      : answer.reason;
}

std::string op_type(const char* op) {
  Answer answer;
  const sw_tile_answer callbacks = answer.callbacks();
  return built_tiler().op_type(op, &callbacks) == SW_OK ? answer.op_type : answer.reason;
}

// One key of each tensor, as JSON text.
std::string column(const json& tensors, const char* key) {
  json values = json::array();
  for (const json& tensor : tensors) values.push_back(tensor.at(key));
  return values.dump();
}

std::string output_shapes(const TestCall& call) { return column(tile(call).node().at("outputs"), "origin_shape"); }

TEST(Formats, GiveTheirDeviceShapes) {
  EXPECT_EQ(on_device({5, 7}, "ND", "ND"), "[5, 7]");
  EXPECT_EQ(on_device({2, 3, 4, 5}, "NHWC", "CHWN"), "[5, 3, 4, 2]");
  EXPECT_EQ(on_device({2, 3, 4, 5, 6}, "DHWCN", "NDHWC"), "[6, 2, 3, 4, 5]");
  EXPECT_EQ(on_device({2, 33, 4, 5}, "NCHW", "NC1HWC0"), "[2, 3, 4, 5, 16]");
  EXPECT_EQ(on_device({2, 33, 4, 5}, "NCHW", "NC1HWC0", SW_BOOL), "[2, 2, 4, 5, 32]");
  EXPECT_EQ(on_device({40, 3}, "ND", "NC1HWC0", SW_INT64), "[1, 3, 3, 1, 16]");
  EXPECT_EQ(on_device({3, 2, 17, 33}, "HWCN", "FRACTAL_Z"), "[12, 3, 16, 16]");
  EXPECT_EQ(on_device({3, 2, 40, 7}, "HWCN", "C1HWNCoC0", SW_INT8), "[2, 3, 2, 7, 32, 32]");
  EXPECT_EQ(on_device({2, 5, 3, 7}, "NCHW", "NC1HWC0_C04"), "[2, 2, 3, 7, 4]");
  EXPECT_EQ(on_device({20, 3, 3, 3}, "NCHW", "FRACTAL_Z_C04", SW_INT8), "[3, 2, 16, 16]");
  EXPECT_EQ(on_device({2, 17, 3, 4, 5}, "ND", "NDC1HWC0"), "[2, 3, 2, 4, 5, 16]");
  EXPECT_EQ(on_device({20, 17, 3, 4, 5}, "NCDHW", "FRACTAL_Z_3D"), "[120, 2, 16, 16]");
  EXPECT_EQ(on_device({3, 40, 70}, "ND", "FRACTAL_NZ", SW_INT8), "[3, 3, 3, 16, 32]");
  EXPECT_EQ(on_device({70}, "ND", "FRACTAL_NZ"), "[5, 1, 16, 16]");
  EXPECT_EQ(on_device({3, 40, 70}, "ND", "FRACTAL_ZZ", SW_INT8), "[3, 2, 3, 32, 32]");
}

TEST(Formats, RefuseByName) {
  EXPECT_THAT(on_device({4, 4}, "ND", "FRACTAL_Q"), HasSubstr("unknown format 'FRACTAL_Q'"));
  EXPECT_THAT(on_device({4, 4}, "ND", "ND", SW_COMPLEX64), HasSubstr("complex64"));
  EXPECT_THAT(on_device({4, -1}, "ND", "ND"), HasSubstr("negative"));
  EXPECT_THAT(on_device({1, Int{1} << 37}, "ND", "FRACTAL_NZ"), HasSubstr("2^40"));
  EXPECT_THAT(on_device({0, Int{1} << 50, Int{1} << 50, 4}, "ND", "FRACTAL_Z"), HasSubstr("overflows"));
  EXPECT_THAT(on_device({}, "ND", "FRACTAL_ZZ"), HasSubstr("scalar"));
  EXPECT_THAT(on_device({1, 2, 3, 4}, "HWCN", "FRACTAL_NZ"), HasSubstr("not from HWCN"));
  EXPECT_THAT(on_device({1, 2, 3}, "NCHW", "ND"), HasSubstr("4 axes of NCHW"));
  EXPECT_THAT(on_device({1, 2, 3, 4}, "NCHW", "NDC1HWC0"), HasSubstr("arranges 5"));
  EXPECT_THAT(on_device({1, 2, 3, 4, 5}, "ND", "NC1HWC0"), HasSubstr("more than the 4 axes"));
  EXPECT_THAT(on_device({1, 1, 2, 2, 16}, "NC1HWC0", "ND"), HasSubstr("padding"));
  EXPECT_THAT(on_device({1, 2, 3, 4}, "NCHW", "C1HWNCoC0", SW_INT32), HasSubstr("not int32"));
}

TEST(Adapter, GivesTypesWithoutSignatures) {
  EXPECT_EQ(op_type("mindspore.CumSum"), "Cumsum");
  EXPECT_EQ(op_type("mindspore.ReduceSum"), "ReduceSum");
  EXPECT_EQ(op_type("mindspore.NeverHeardOf"), "NeverHeardOf");
  EXPECT_EQ(op_type("onnx.Expand"), "BroadcastTo");
  EXPECT_THAT(op_type("aten.mm.default"), HasSubstr("no Ascend type"));
}

TEST(Adapter, NamesDynamicOptionalAndSurplusInputs) {
  const auto names = [](const TestCall& call) { return column(tile(call).node().at("inputs"), "name"); };
  EXPECT_EQ(names(TestCall("AddN").in({4}).in({4})), R"(["x_dynamic_0","x_dynamic_1"])");
  EXPECT_EQ(names(TestCall("MatMul").in({4, 4}).in({4, 4}).absent()), R"(["x1","x2"])");
  EXPECT_EQ(names(TestCall("MatMul").in({4, 4}).in({4, 4}).in({4})), R"(["x1","x2","bias"])");
  EXPECT_EQ(names(TestCall("Abs").in({4}).in({9})), R"(["x","unknown_name"])");
}

TEST(Adapter, DescribesFormats) {
  const json node = tile(TestCall("ReduceSum").in({2, 3, 4, 5}, SW_FLOAT32, nullptr).integer("axis", 1)).node();
  EXPECT_EQ(node["inputs"][0]["format"], "NCHW");
  EXPECT_EQ(node["outputs"][0]["format"], "ND");
  const json output = tile(TestCall("Cast").in({2, 40, 3}, SW_FLOAT16, "NDC1HWC0").integer("dst_type", SW_INT8)).node();
  EXPECT_EQ(output["outputs"][0].dump(), R"({"dtype":"int8","format":"NDC1HWC0","name":"y","origin_format":"NCDHW",)"
                                         R"("origin_shape":[2,40,3],"shape":[1,40,1,3,1,32]})");
  EXPECT_EQ(output["attrs"].dump(), "{}");
}

TEST(Adapter, CopiesAndRenamesListedAttributes) {
  const auto attrs = [](const TestCall& call) { return tile(call).node().at("attrs").dump(); };
  EXPECT_EQ(attrs(TestCall("ReduceMax").in({4, 4}).integer("axis", -1).flag("cross_batch", true)), R"({"axes":[-1]})");
  EXPECT_EQ(attrs(TestCall("ReduceMax").in({4, 4}).list("axis", {}).flag("keep_dims", true)),
            R"({"axes":[],"keep_dims":true})");
  EXPECT_EQ(attrs(TestCall("ArgMinWithValue").in({4, 4}).integer("axis", 1)), R"({"dimension":1})");
  EXPECT_EQ(attrs(TestCall("BatchMatMul").in({2, 4, 4}).in({4, 4}).flag("transpose_b", true)),
            R"({"adj_x1":false,"adj_x2":true})");
}

TEST(Adapter, AddsAConstantAndAnEdgeForEachDependency) {
  const json node = tile(TestCall("DynamicBroadcastTo").constant({7, 8}).constant({3, -1}, SW_INT32)).node();
  EXPECT_FALSE(node["inputs"][0].contains("const"));
  EXPECT_EQ(node["inputs"][1]["const"].dump(), "[3,-1]");
  EXPECT_EQ(node["outputs"][0]["shape"].dump(), "[3,2]");
  EXPECT_EQ(column(node["constants"], "attrs"), R"([{"value":[3,-1]}])");
  EXPECT_EQ(column(node["constants"][0]["outputs"], "dtype"), R"(["int32"])");
  EXPECT_EQ(node["edges"].dump(), R"([{"from":"shape","input":1,"output":0,"to":"DynamicBroadcastTo"}])");
  EXPECT_EQ(node["attrs"]["_op_infer_depends"].dump(), R"(["shape"])");
}

TEST(Adapter, KeepsCompileInfoAndSizesWhatIsCleared) {
  const Answer answer = tile(TestCall("ReduceSum").in({100000, 121}).integer("axis", 0),
                             {.compile_info = "a", .atomic_compile_info = "{ }"});
  ASSERT_TRUE(answer.info.clear_atomic);
  const json node = answer.node();
  EXPECT_EQ(node["attrs"]["compile_info_json"], "a");
  EXPECT_EQ(node["attrs"]["compile_info_key"], std::to_string(0xaf63dc4c8601ec8cU));  // FNV-1a's published vector.
  EXPECT_EQ(node["attrs"]["_atomic_compile_info_json"], "{ }");
  EXPECT_EQ(node["clear_sizes"].dump(), "[1024]");
}

TEST(Adapter, SkipModeMakesACopy) {
  const Answer answer = tile(TestCall("ReduceSum").in({4, 5}).constant({}).flag("skip_mode", true));
  EXPECT_TRUE(answer.info.is_copy);
  EXPECT_EQ(column(answer.node()["outputs"], "shape"), "[[4,5]]");
  EXPECT_EQ(output_shapes(TestCall("ReduceSum").in({4, 5}).constant({})), "[[]]");
}

TEST(Adapter, RefusesByName) {
  const auto refusal = [](const TestCall& call, const sw_tile_request& request = {}) {
    const Answer answer = tile(call, request);
    return answer.status == SW_REFUSED ? answer.reason : "not refused";
  };
  EXPECT_THAT(refusal(TestCall("ReduceSum").in({4}).in({1}, SW_INT64)), HasSubstr("axes must be a constant"));
  EXPECT_THAT(refusal(TestCall("ReduceSum").in({4}).integer("axis", 1)), HasSubstr("axis 1 is outside"));
  EXPECT_THAT(refusal(TestCall("ReduceSum").in({4}).list("axis", {0, -1})), HasSubstr("twice"));
  EXPECT_THAT(refusal(TestCall("ReduceSum").in({4}).set("axis", {})), HasSubstr("attribute axis"));
  EXPECT_THAT(refusal(TestCall("ReduceSum").in({4}, SW_FLOAT16, "NC1HWC0")), HasSubstr("blocked format NC1HWC0"));
  EXPECT_THAT(refusal(TestCall("ArgMaxWithValue").in({Int{1} << 32})), HasSubstr("int32 index"));
  EXPECT_THAT(refusal(TestCall("FillV2").constant({Int{1} << 32}, SW_INT32).in({})), HasSubstr("overflows int32"));
  EXPECT_THAT(refusal(TestCall("Add").in({4})), HasSubstr("x2 is missing"));
  EXPECT_THAT(refusal(TestCall("AddN")), HasSubstr("x_dynamic_0 is missing"));
  EXPECT_THAT(refusal(TestCall("Add").in({4}).in({3})), HasSubstr("do not broadcast"));
  EXPECT_THAT(refusal(TestCall("Add").in({4}).in({4}, SW_INT8)), HasSubstr("x2 is int8"));
  EXPECT_THAT(refusal(TestCall("Add").in({Int{1} << 30, 1}).in({Int{1} << 30})), HasSubstr("2^40"));
  EXPECT_THAT(refusal(TestCall("Abs").in({4}, SW_FLOAT32, "NCWH")), HasSubstr("x: unknown format 'NCWH'"));
  EXPECT_THAT(refusal(TestCall("Abs").in({4}), {.max_tiling_data = 8}), HasSubstr("op_para_size of 8"));
  EXPECT_THAT(refusal(TestCall("MatMul").in({4, 5}).in({6, 4})), HasSubstr("K is 5"));
  EXPECT_THAT(refusal(TestCall("MatMul").in({4, 4}).in({4, 4}), {.soc = "Ascend910B"}), HasSubstr("multiply float32"));
}

TEST(Adapter, PassesOnWhatAnotherPluginMayTile) {
  EXPECT_EQ(tile(TestCall("TopK").in({4})).status, SW_UNSUPPORTED);
  EXPECT_EQ(tile(TestCall("Concat").in({4}).in({4})).status, SW_UNSUPPORTED);
  const Answer answer = tile(TestCall("Abs").in({4}), {.soc = "Ascend999"});
  EXPECT_EQ(answer.status, SW_TILE_UNKNOWN_CHIP);
  EXPECT_THAT(answer.reason, AllOf(HasSubstr("'Ascend999'"), HasSubstr("Ascend910B2C")));
}

TEST(Adapter, TilesTheComparisonsOnEveryChip) {
  for (const auto& [name, soc] : socs()) {
    for (const char* op : {"Equal", "NotEqual", "ApproximateEqual", "Maximum", "Minimum", "Greater", "GreaterEqual",
                           "Less", "LessEqual"}) {
      const Answer answer = tile(TestCall(op).in({1024, 1024}).in({1024, 1024}), {.soc = name.c_str()});
      EXPECT_GE(answer.info.block_dim, 0.9 * soc.vector_cores) << op << " on " << name << answer.reason;
    }
  }
}

TEST(Onnx, EveryRowNamesASignature) {
  for (const auto& [name, row] : onnx_operators()) EXPECT_NO_THROW(signature_of(row.op, 1)) << name;
}

TEST(Onnx, KeepsItsOwnMeaning) {
  EXPECT_EQ(output_shapes(TestCall("onnx.ReduceMean").in({4, 5}).constant({-1})), "[[4,1]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.ReduceMax").in({4, 5}).list("axes", {0}).integer("keepdims", 0)), "[[5]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.ReduceMin").in({4, 5}).integer("noop_with_empty_axes", 1)), "[[4,5]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.Expand").in({4, 1, 5}).constant({3, 1})), "[[4,3,5]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.ConstantOfShape").constant({3, 2})), "[[3,2]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.MatMul").in({2, 4, 5}).in({5})), "[[2,4,1]]");
  EXPECT_EQ(output_shapes(TestCall("onnx.Gemm").in({4, 5}).in({3, 5}).in({3}).integer("transB", 1)), "[[4,3]]");
  EXPECT_EQ(tile(TestCall("onnx.Gemm").in({4, 4}).in({4, 4}).integer("alpha", 2)).status, SW_UNSUPPORTED);
  EXPECT_EQ(tile(TestCall("onnx.Max").in({4}).in({4}).in({4})).status, SW_UNSUPPORTED);
}

Answer ask_cann(int generation, const TestCall& call, const char* compile_info = "123") {
  const std::string folder = SHARDWRIGHT_BUILD_DIR "/tests/tiling/cann/" + std::to_string(generation);
  unsetenv("ASCEND_OPP_PATH");
  return tile(call, {.compile_info = compile_info, .toolkit = folder.c_str()});
}

// What the stand-in was told. It is loaded before the older ones, so that its tilers register with it.
json told(const TestCall& call) { return json::parse(ask_cann(4, call).data); }

TEST(Cann, LoadsTheTilersAndStatesTheNode) {
  const json call = told(TestCall("Gather").in({9, 4}).in({3}, SW_INT32).constant({0}).integer("batch_dims", 0));
  EXPECT_EQ(call["tilers"], 2);
  EXPECT_THAT(call["saved"].get<std::string>(), EndsWith("/libopmaster_rt.so"));
  EXPECT_EQ(call["inputs"][2].dump(), R"({"const_value":[0],"dtype":"int64","format":"ND","name":"axis",)"
                                      R"("ori_format":"ND","ori_shape":[1],"shape":[1]})");
  EXPECT_EQ(column(call["outputs"], "shape"), "[[3,4]]");
  EXPECT_EQ(call["attrs"].dump(), R"([{"dtype":"int","name":"batch_dims","value":0}])");
  EXPECT_EQ(call["extra"].dump(), R"({"op_name":"Gather"})");
}

TEST(Cann, LoadsCustomTilersFirstAndTheLegacyOnesLast) {
  namespace fs = std::filesystem;
  const fs::path root = SHARDWRIGHT_BUILD_DIR "/tests/tiling/cann/order";
  utsname machine{};
  uname(&machine);
  const std::string tbe = "op_impl/ai_core/tbe/", own = tbe + "op_tiling/liboptiling.so";
  const std::string platform = std::string("/lib/linux/") + machine.machine + "/";
  const auto make = [&](const std::string& name) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << "load_priority=second, first,absent\n";
    return name;
  };
  const auto order = [&] {
    std::vector<std::string> names;
    for (const TilerLibrary& each : tiler_libraries(root, (root / "mine").string() + ":"))
      names.push_back(each.path.lexically_relative(root));
    return names;
  };
  fs::remove_all(root);
  make("vendors/config.ini");
  const std::string host = "built-in/" + tbe + "op_host" + platform,
                    master = "built-in/" + tbe + "op_tiling" + platform;
  std::vector<std::string> wanted{
      make("mine/" + own),     make("vendors/second/" + own),  make("vendors/first/" + own),
      make("built-in/" + own), make(host + "libophost_nn.so"), make(host + "libophost_legacy.so")};
  EXPECT_EQ(order(), wanted);
  make(master + "libopmaster_rt2.0.so");
  wanted.pop_back();
  wanted.back() = make(master + "libopmaster_rt.so");
  EXPECT_EQ(order(), wanted);
}

TEST(Cann, NestsDynamicSlotsAndLeavesOptionalOnesNull) {
  const json concat = told(TestCall("Concat").in({2, 3}).in({2, 5}).integer("axis", -1));
  EXPECT_EQ(concat["type"], "ConcatD");
  EXPECT_EQ(column(concat["inputs"][0], "name"), R"(["input_values_dynamic_0","input_values_dynamic_1"])");
  EXPECT_EQ(column(concat["outputs"], "shape"), "[[2,8]]");
  const json split = told(TestCall("Split").in({6, 3}).integer("output_num", 2));
  EXPECT_EQ(column(split["outputs"][0], "name"), R"(["output_dynamic_0","output_dynamic_1"])");
  EXPECT_EQ(column(split["outputs"][0], "shape"), "[[3,3],[3,3]]");
  const json conv = told(
      TestCall("Conv2D").in({1, 3, 9, 9}).in({8, 3, 3, 3}).list("pad_list", {1, 1, 0, 0}).list("stride", {1, 1, 2, 2}));
  EXPECT_TRUE(conv["inputs"].at(2).is_null());
  EXPECT_EQ(column(conv["attrs"], "name"), R"(["strides","pads"])");
  EXPECT_EQ(column(conv["outputs"], "shape"), "[[1,8,5,4]]");
  EXPECT_EQ(column(told(TestCall("Pad").in({2, 3}).list("paddings", {1, 0, 2, 2}))["outputs"], "shape"), "[[3,7]]");
}

TEST(Cann, UsesTheNewestEntryPointOfEachRelease) {
  for (const int generation : {4, 3, 2, 1}) {
    const Answer answer = ask_cann(generation, TestCall("HSwish").in({4}));
    ASSERT_EQ(answer.status, SW_OK) << answer.reason;
    const json call = json::parse(answer.data);
    EXPECT_EQ(call["entry"], generation);
    EXPECT_EQ(call["type"], "HardSwish");
    EXPECT_EQ(call["info"], 123);
    EXPECT_EQ(call["hash"], "40bd001563085fc35165329ea1ff5c5ecbdbbeef");
    EXPECT_EQ(column(call["inputs"], "name") + column(call["outputs"], "name"), R"(["x"]["y"])");
    EXPECT_EQ(answer.info.block_dim, 7);
    EXPECT_EQ(answer.info.tiling_key, generation == 1 ? 0 : ~std::uint64_t{0});
    EXPECT_EQ(answer.workspaces, (Shape{64, 32}));
    EXPECT_TRUE(answer.info.clear_atomic);
  }
}

TEST(Cann, FailsWithNoFallback) {
  const auto reason = [](int generation, const char* compile_info) {
    const Answer answer = ask_cann(generation, TestCall("Abs").in({4}), compile_info);
    return answer.status == SW_REFUSED ? answer.reason : "not refused";
  };
  EXPECT_THAT(reason(4, "!fail"), AllOf(HasSubstr("no such kernel"), HasSubstr("too wide"), HasSubstr("E2")));
  EXPECT_THAT(reason(4, "!silent"), HasSubstr("status was ''"));
  EXPECT_THAT(reason(4, "!{"), HasSubstr("not a run info"));
  EXPECT_THAT(reason(4, R"(!{"block_dim": 1, "tiling_data": "abc"})"), HasSubstr("two hex digits"));
  EXPECT_THAT(reason(4, R"(!{"block_dim": 4294967296, "tiling_data": ""})"), HasSubstr("4294967296 for block_dim"));
  EXPECT_THAT(reason(4, nullptr), HasSubstr("--compile-info"));
  EXPECT_THAT(reason(2, "!fail"), HasSubstr("ASCEND_OPP_PATH"));
  EXPECT_THAT(reason(9, "{}"), HasSubstr("libregister.so"));
}

}  // namespace
}  // namespace shardwright::tiling::testing
