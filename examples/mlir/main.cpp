// Plans each function of an MLIR file through the C API, and writes each tensor's layout and local shape into it.
//
// shardwright.parameter on an argument makes it a weight, and shardwright.layout on an argument or a result is a pin.
// Those and every operation get shardwright.layout and shardwright.local_shape, with .0, .1 and so on after the names
// if there are several results. Only even shards are asked for. A value that no result needs gets neither.
//
// A linalg operation carries a rule of its own (factor_map.cpp), in which each loop is a factor. A dimension with any
// other index, such as a convolution's d1 + d4, stays replicated, as does a reduction that is not one sum, maximum or
// minimum. tensor.empty is a node of which any rank can make its part, arith.constant is a stored tensor, and
// collapse_shape and expand_shape are onnx.Reshape. Any other operation, and a body with linalg.index or
// tensor.extract, runs replicated with a warning.
//
// A dynamic shape, a function of several blocks, and an operation that makes a scalar from a tensor are refused.

#include <array>
#include <memory>

#include <llvm/ADT/SetVector.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Transforms/RegionUtils.h>
#include <shardwright/shardwright.h>

#include "factor_map.h"

namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral kLayout = "shardwright.layout";
constexpr llvm::StringLiteral kLocalShape = "shardwright.local_shape";
constexpr llvm::StringLiteral kParameter = "shardwright.parameter";
constexpr int kRefused = 2;

// Thrown only through this file's own frames, since MLIR is built without exceptions.
struct Failure {
  mlir::Location place;
  std::string message;
};

void check(sw_error* error, mlir::Location place) {
  const std::unique_ptr<sw_error, decltype(&sw_error_free)> owned(error, sw_error_free);
  if (error) throw Failure{place, sw_error_message(error)};
}

// Calls a function of the C API that hands out an object as its last argument.
template <typename T, typename Make, typename... Arguments>
auto made(mlir::Location place, void (*release)(T*), Make make, Arguments... arguments) {
  T* result = nullptr;
  check(make(arguments..., &result), place);
  return std::unique_ptr<T, void (*)(T*)>(result, release);
}

std::string text(json::Object object) { return llvm::formatv("{0}", json::Value(std::move(object))); }

bool is_tensor(mlir::Value value) { return llvm::isa<mlir::TensorType>(value.getType()); }

std::string dtype_of(mlir::Type type) {
  if (type.isBF16()) return "bfloat16";
  if (type.isInteger(1)) return "bool";
  if (type.isIndex()) return "int64";
  if (type.isF16() || type.isF32() || type.isF64()) return llvm::formatv("float{0}", type.getIntOrFloatBitWidth());
  if (type.isInteger())
    return llvm::formatv("{0}int{1}", type.isUnsignedInteger() ? "u" : "", type.getIntOrFloatBitWidth());
  return llvm::formatv("{0}", type);  // The engine refuses it by name.
}

// The graph of one function. Only tensors are in it; every rank computes the scalars for itself.
class FunctionGraph {
 public:
  explicit FunctionGraph(mlir::func::FuncOp function)
      : function_(function), graph_(made(function.getLoc(), sw_graph_free, sw_graph_new)) {
    if (!function.getBody().hasOneBlock()) throw Failure{function.getLoc(), "a function must have one block"};
    for (const mlir::BlockArgument argument : function.getArguments()) {
      if (!is_tensor(argument)) continue;
      add_tensor(declare(argument), function.getArgAttr(argument.getArgNumber(), kParameter) ? "parameter" : "input",
                 argument.getLoc());
      pin(argument, function.getArgAttr(argument.getArgNumber(), kLayout));
    }
    for (mlir::Operation& op : function.front().without_terminator()) add_operation(op);
    llvm::DenseSet<mlir::Value> outputs;
    for (const auto [index, value] : llvm::enumerate(returned())) {
      if (!is_tensor(value)) continue;
      if (outputs.insert(value).second) check(sw_graph_add_output(graph_.get(), names_[value].c_str()), value.getLoc());
      pin(value, function.getResultAttr(index, kLayout));
    }
  }

  // MLIR's tensor types cannot say that ranks differ in shape, so only even splits are asked for.
  void plan(const sw_engine* engine, json::Object request) {
    request["even"] = true;
    request["pins"] = json::Object(pins_);
    const mlir::Location place = function_.getLoc();
    const auto plan = made(place, sw_plan_free, sw_plan_new, engine, graph_.get(), text(std::move(request)).c_str(),
                           nullptr, nullptr);
    const json::Value tensors =
        llvm::cantFail(json::parse(made(place, sw_text_free, sw_plan_tensors, plan.get()).get()));
    mlir::Builder builder(function_);
    for (const json::Value& each : *tensors.getAsArray()) {
      const json::Object& tensor = *each.getAsObject();
      llvm::SmallVector<int64_t> shape;
      for (const json::Value& extent : *tensor.getArray("local_shape")) shape.push_back(*extent.getAsInteger());
      placements_[*tensor.getString("name")] = {builder.getStringAttr(*tensor.getString("layout")),
                                                builder.getDenseI64ArrayAttr(shape)};
    }
  }

  void annotate() {
    for (const auto [index, value] : llvm::enumerate(function_.getArguments())) {
      for (const auto& [key, attribute] : attributes_of(value)) function_.setArgAttr(index, key, attribute);
    }
    for (const auto [index, value] : llvm::enumerate(returned())) {
      for (const auto& [key, attribute] : attributes_of(value)) function_.setResultAttr(index, key, attribute);
    }
    for (mlir::Operation& op : function_.front()) {
      for (const mlir::OpResult result : op.getResults()) {
        const std::string suffix = op.getNumResults() > 1 ? "." + std::to_string(result.getResultNumber()) : "";
        for (const auto& [key, attribute] : attributes_of(result)) op.setAttr(key.str() + suffix, attribute);
      }
    }
  }

 private:
  struct Placement {
    mlir::Attribute layout, local_shape;
  };

  mlir::OperandRange returned() { return function_.front().getTerminator()->getOperands(); }

  // Arguments are arg0, arg1, ..., as MLIR prints them.
  json::Object declare(mlir::Value value) {
    const auto type = llvm::cast<mlir::TensorType>(value.getType());
    if (!type.hasStaticShape()) throw Failure{value.getLoc(), "a tensor's shape must be static"};
    const auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
    const std::string name =
        argument ? "arg" + std::to_string(argument.getArgNumber()) : "t" + std::to_string(names_.size());
    names_[value] = name;
    return json::Object{
        {"name", name}, {"shape", json::Array(type.getShape())}, {"dtype", dtype_of(type.getElementType())}};
  }

  void add_tensor(json::Object tensor, const char* role, mlir::Location place) {
    tensor["role"] = role;
    check(sw_graph_add_tensor(graph_.get(), text(std::move(tensor)).c_str()), place);
  }

  void pin(mlir::Value value, mlir::Attribute attribute) {
    if (!attribute) return;
    const auto layout = llvm::dyn_cast<mlir::StringAttr>(attribute);
    if (!layout) throw Failure{value.getLoc(), (kLayout + " must be a string").str()};
    if (pins_.try_emplace(names_[value], layout.str()).first->second != layout.str())
      throw Failure{value.getLoc(), "this value is pinned to two layouts"};
  }

  void add_operation(mlir::Operation& op) {
    llvm::SetVector<mlir::Value> captured;
    mlir::getUsedValuesDefinedAbove(op.getRegions(), captured);
    json::Array inputs, outputs;
    for (const mlir::Value value :
         llvm::concat<const mlir::Value>(llvm::to_vector(op.getOperands()), captured.getArrayRef())) {
      if (is_tensor(value)) inputs.push_back(names_[value]);
    }
    for (const mlir::Value value : op.getResults()) {
      if (is_tensor(value)) outputs.push_back(declare(value));
    }
    if (inputs.empty() && outputs.empty()) return;
    if (outputs.empty() || outputs.size() != op.getNumResults())
      throw Failure{op.getLoc(), "an operation on tensors must give only tensors"};
    const json::Object first = *outputs.front().getAsObject();
    if (llvm::isa<mlir::arith::ConstantOp>(op)) return add_tensor(first, "constant", op.getLoc());

    // With neither a rule of its own nor the name of an operator that has one, a node runs whole.
    json::Object node{{"op", "mlir." + op.getName().getStringRef().str()}, {"outputs", std::move(outputs)}};
    if (std::optional<json::Object> rule = linalg_rule(&op)) {
      node["rule"] = std::move(*rule);
    } else if (llvm::isa<mlir::tensor::EmptyOp>(op)) {
      node["attrs"] = json::Object{{"shape", *first.get("shape")}};
      node["rule"] = json::Object{
          {"sizes", json::Object{{"shape", "S"}}}, {"out", "S"}, {"dtype", *first.get("dtype")}, {"flops", 0}};
    } else if (llvm::isa<mlir::tensor::CollapseShapeOp, mlir::tensor::ExpandShapeOp>(op)) {
      const std::string name = first.getString("name")->str() + ".shape";
      const std::array rank{first.getArray("shape")->size()};
      json::Object shape{
          {"name", name}, {"shape", json::Array(rank)}, {"dtype", "int64"}, {"value", *first.get("shape")}};
      add_tensor(std::move(shape), "constant", op.getLoc());
      inputs.push_back(name);
      node["op"] = "onnx.Reshape";
      node["attrs"] = json::Object{{"allowzero", 1}};
    }
    node["inputs"] = std::move(inputs);
    check(sw_graph_add_node(graph_.get(), text(std::move(node)).c_str()), op.getLoc());
  }

  // None for a scalar, nor for a tensor that no result needs.
  std::vector<std::pair<llvm::StringRef, mlir::Attribute>> attributes_of(mlir::Value value) const {
    const auto found = placements_.find(names_.lookup(value));
    if (found == placements_.end()) return {};
    return {{kLayout, found->second.layout}, {kLocalShape, found->second.local_shape}};
  }

  mlir::func::FuncOp function_;
  std::unique_ptr<sw_graph, void (*)(sw_graph*)> graph_;
  llvm::DenseMap<mlir::Value, std::string> names_;
  json::Object pins_;
  llvm::StringMap<Placement> placements_;
};

void show_warning(void* module, int32_t level, const char* message) {
  if (level >= SW_LOG_WARNING) mlir::emitWarning(static_cast<mlir::Operation*>(module)->getLoc(), message);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  namespace cl = llvm::cl;
  cl::OptionCategory ours("Options");
  const cl::opt<std::string> path(cl::Positional, cl::Required, cl::desc("FILE.mlir"), cl::cat(ours));
  const cl::opt<std::string> mesh("mesh", cl::Required, cl::desc("Such as dp=2,tp=4"), cl::cat(ours));
  const cl::opt<std::string> cluster("cluster", cl::desc("A preset or a file"), cl::cat(ours));
  const cl::opt<std::string> memory("memory", cl::desc("The limit for a device, such as 40GiB"), cl::cat(ours));
  cl::HideUnrelatedOptions(ours);
  cl::ParseCommandLineOptions(argc, argv, "Writes each tensor's layout and local shape into an MLIR file.\n");
  json::Object request{{"mesh", mesh.getValue()}};
  if (!cluster.empty()) request["cluster"] = cluster.getValue();
  if (!memory.empty()) request["memory"] = memory.getValue();

  mlir::DialectRegistry dialects;
  dialects.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::linalg::LinalgDialect,
                  mlir::math::MathDialect, mlir::tensor::TensorDialect>();
  mlir::MLIRContext context(dialects);
  llvm::SourceMgr sources;
  const mlir::SourceMgrDiagnosticHandler diagnostics(sources, &context);
  const auto module = mlir::parseSourceFile<mlir::ModuleOp>(path, sources, &context);
  if (!module) return kRefused;
  try {
    const auto engine =
        made(module.get().getLoc(), sw_engine_free, sw_engine_new, nullptr, show_warning, module.get().getOperation());
    for (mlir::func::FuncOp function : module.get().getOps<mlir::func::FuncOp>()) {
      if (function.isDeclaration()) continue;
      FunctionGraph graph(function);
      graph.plan(engine.get(), request);
      graph.annotate();
    }
  } catch (const Failure& failure) {
    mlir::emitError(failure.place, failure.message);
    return kRefused;
  }
  module.get().print(llvm::outs());
  return 0;
}
