#include "planner/bind/bind.h"

#include <algorithm>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/bind/constant_folder.h"
#include "planner/bind/declared_types.h"
#include "planner/bind/node_rules.h"
#include "planner/control/boundary_binder.h"
#include "planner/control/control_rule.h"
#include "planner/dynamic/binder.h"
#include "planner/dynamic/trials.h"
#include "planner/graph/order.h"

namespace shardwright {
namespace {

bool is_static(const TensorMap& tensor) { return is_known(tensor.type.shape); }

// What is being bound. Unlike a model, the body of a branch or a loop may have inputs of unknown extent, and its
// integer outputs are folded, since a rule outside it may read them. In a body_at_any_length the shapes are only
// typical, so nothing is folded from them.
enum class GraphKind : std::uint8_t { model, body, body_at_any_length };

// Visits the nodes in order of execution, so a node's inputs always have their types.
class GraphBinder {
 public:
  GraphBinder(const Graph& graph, const Registry& registry, const Symbols& symbols, GraphKind kind)
      : graph_(graph),
        registry_(registry),
        symbols_(symbols),
        kind_(kind),
        rules_(registry),
        declared_types_(graph, symbols),
        folder_(bound_, dynamic_, control_rules_, graph.tensors.size()) {
    bound_.graph = &graph;
    bound_.inputs = graph.inputs;
    bound_.outputs = graph.outputs;
    bound_.types.resize(graph.tensors.size());
    bound_.folded.resize(graph.tensors.size());
    bound_.lengths = symbols.lengths();
    is_untyped_.resize(graph.tensors.size());
  }

  BoundGraph bind(BoundaryBinder* boundaries = nullptr) && {
    if (graph_.nodes.size() > kMaxNodes) refuse("{} nodes are above the limit of {}", graph_.nodes.size(), kMaxNodes);
    const std::vector<NodeId> order = execution_order(graph_);
    declared_types_.type_sources(bound_, /*may_be_open=*/kind_ != GraphKind::model);
    if (symbols_.has_dynamic()) dynamic_.emplace(bound_, symbols_);
    for (const NodeId node : order) {
      at_place([&] { return describe(graph_, node); },
               [&] { boundaries && boundaries->visit(node) ? bind_boundary(node, *boundaries) : bind_node(node); });
    }
    for (const TensorId output : kind_ == GraphKind::model ? std::vector<TensorId>() : graph_.outputs) {
      if (!is_float(bound_.types[output].dtype)) folder_.value_of(output);
    }
    std::erase_if(bound_.nodes, [&](const BoundNode& node) {
      return std::ranges::all_of(node.outputs,
                                 [&](TensorId output) { return output == kAbsent || bound_.folded[output]; });
    });
    for (const auto& [what, first] : warnings_)
      bound_.warnings.push_back(fmt::format("{} (first at {})", what, describe(graph_, first)));
    return std::move(bound_);
  }

 private:
  // What a rule answers for a call.
  struct Answer {
    std::int32_t binding = kAbsent;  // Absent if it does not cover the call.
    std::string why_not;
    bool from_types = false;
  };

  std::optional<TensorType> declared(TensorId id) const { return symbols_.declared(graph_.tensors[id]); }

  TensorType typical_type(TensorId id) const { return dynamic_ ? dynamic_->typical_type(id) : bound_.types[id]; }

  Call call_of(const Node& node, const Rule* rule) {
    Call call{node.op, node.opset, {}, node.attributes, static_cast<int>(node.outputs.size())};
    while (call.output_count > 1 && node.outputs[call.output_count - 1] == kAbsent) --call.output_count;
    call.inputs.reserve(node.inputs.size());
    for (const TensorId input : node.inputs) {
      call.inputs.push_back(input == kAbsent ? std::nullopt : std::optional(Operand{typical_type(input)}));
    }
    const std::uint64_t read = rule ? rule->inputs_read(call) : 0;
    for (std::size_t i = 0; i < std::min<std::size_t>(node.inputs.size(), 64); ++i) {
      if (call.inputs[i] && (read >> i & 1)) call.inputs[i]->value = folder_.value_of(node.inputs[i]);
      // Hide a value that depends on a dynamic length, or a branch would be decided by the typical length alone.
      if (call.inputs[i] && node.control && i != node.control->rounds && dynamic_ && dynamic_->varies(node.inputs[i]))
        call.inputs[i]->value = nullptr;
    }
    return call;
  }

  std::int32_t add_binding(const Call& call, FactorMap map) {
    bound_.bindings.push_back(std::make_shared<const Binding>(call, std::move(map)));
    return static_cast<std::int32_t>(bound_.bindings.size() - 1);
  }

  // If `is_guessed`, the call has guessed lengths for extents that depend on the data, so a refusal is not the model's
  // fault.
  Answer ask(const Rule& rule, const Call& call, bool is_guessed) {
    auto& answers = answers_[&rule];
    if (const auto known = answers.find(call); known != answers.end()) return known->second;
    Answer answer;
    try {
      FactorMap map = rule.bind(call);
      answer.why_not = map.caveat;
      answer.from_types = reads_only_types(map);
      answer.binding = add_binding(call, std::move(map));
    } catch (const Refusal& refusal) {
      if (!is_unsupported(refusal) && !is_guessed) throw;
      if (!is_unsupported(refusal)) return {kAbsent, "its rule does not take a length that depends on the data"};
      answer.why_not = refusal.what();
    }
    return answers[call] = std::move(answer);
  }

  bool may_measure() const { return kind_ == GraphKind::model && graph_.computes_extents; }

  // A model with no dynamic dimension needs this from its first extent that depends on the data.
  DynamicBinder& dynamic() { return dynamic_ ? *dynamic_ : dynamic_.emplace(bound_, symbols_); }

  bool reads_untyped(const Node& node) const {
    return std::ranges::any_of(all_inputs(node),
                               [&](TensorId input) { return input != kAbsent && is_untyped_[input]; });
  }

  // For a call that its rule did not bind, what the rule can still tell of the shapes that the model leaves open.
  std::optional<FactorMap> tried_map(const Node& node, const Rule& rule, Call call) const {
    const auto is_open = [&](TensorId output) {
      return output != kAbsent && !is_known(declared(output).value_or(TensorType{DType::opaque, {kUnknown}}).shape);
    };
    if (!may_measure() || node.control || std::ranges::none_of(node.outputs, is_open)) return std::nullopt;
    for (std::size_t i = 0; dynamic_ && i < call.inputs.size(); ++i) {
      if (call.inputs[i] && dynamic_->varies(node.inputs[i])) call.inputs[i]->value = nullptr;
    }
    return map_by_trials(rule, std::move(call));
  }

  // The type that the model declares, unless the rule gave a static one with no caveat. What the model leaves open is
  // taken from the rule.
  std::optional<TensorType> whole_type(TensorId output, const FactorMap* guess, int index) const {
    std::optional<TensorType> type = output == kAbsent ? std::nullopt : declared(output);
    if (!guess) return type;
    const TensorType& guessed = guess->outputs[index].type;
    if (!type || (guess->caveat.empty() && is_known(guessed.shape))) return guessed;
    for (std::size_t dim = 0; may_measure() && type->shape.size() == guessed.shape.size() && dim < type->shape.size();
         ++dim) {
      if (type->shape[dim] == kUnknown) type->shape[dim] = guessed.shape[dim];
    }
    return type;
  }

  TensorType untyped(NodeId id, const Node& node, TensorId output, const std::string& why_not) {
    if (kind_ != GraphKind::model)
      refuse("{}, and the model gives no shape for {}", why_not, in_quotes(bound_.name_of(output)));
    if (!reads_untyped(node)) {
      warn(fmt::format(
               "the model gives no shape for the result of {}, so what is computed from it runs whole too. Add a "
               "rule with --rules FILE (docs/rules.md says how), or run ONNX's shape inference on the model",
               node.op),
           id);
    }
    is_untyped_[output] = true;
    return {DType::opaque, {}};
  }

  // Binds a node that runs replicated. `guess` is the rule's map, if it gave any.
  std::int32_t bind_whole(NodeId id, const Node& node, const Call& call, const FactorMap* guess,
                          const std::string& why_not) {
    FactorMap map;
    for (const TensorId input : all_inputs(node))
      map.inputs.push_back(input == kAbsent ? TensorMap() : TensorMap::whole(bound_.types[input]));
    for (int i = 0; i < call.output_count; ++i) {
      const TensorId output = node.outputs[i];
      std::optional<TensorType> type = whole_type(output, guess, i);
      if (!guess && output != kAbsent) declared_types_.take_on_trust(output);
      if (!type && output != kAbsent) type = untyped(id, node, output, why_not);
      map.outputs.push_back(type ? TensorMap::whole(*type) : TensorMap());
    }
    if (dynamic_ || (may_measure() && !std::ranges::all_of(map.outputs, is_static))) {
      // Which of a body's extents are fixed does not show in the map.
      const bool is_hidden = node.control && dynamic().affects(node, call);
      dynamic().open_outputs(id, node, call, is_hidden ? nullptr : guess, map);
    }
    return add_binding(call, completed(std::move(map), call));
  }

  void warn(std::string what, NodeId node) { warnings_.try_emplace(std::move(what), node); }

  void bind_node(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (std::ranges::count(node.outputs, kAbsent) == node.outputs.size()) return;
    if (!node.control) {
      bind_call(id, node, rules_.find(node));
      return;
    }
    rules_.add_missing(*node.control, bound_.without_rule);
    Node explicit_node = node;
    explicit_node.inputs = all_inputs(node);
    explicit_node.implicit_inputs.clear();
    // With dynamic lengths, nothing in a body may be computed from a shape: it would hold only at the typical ones.
    const auto varies = [&](TensorId input) { return input != kAbsent && !bound_.types[input].varying.empty(); };
    const bool is_dynamic = symbols_.has_dynamic() || std::ranges::any_of(explicit_node.inputs, varies);
    const GraphKind kind =
        is_dynamic || kind_ == GraphKind::body_at_any_length ? GraphKind::body_at_any_length : GraphKind::body;
    const auto bind_body = [this, kind](const Graph& body) {
      return GraphBinder(body, registry_, Symbols(body, {}, {}), kind).bind();
    };
    bind_call(id, explicit_node, &control_rules_.try_emplace(id, *node.control, bind_body).first->second);
  }

  void bind_boundary(NodeId id, BoundaryBinder& boundaries) {
    const auto fold_on_demand = [this](TensorId tensor) { return folder_.value_of(tensor); };
    const auto measuring = [this] { return dynamic_ || may_measure() ? &dynamic().graph() : nullptr; };
    Binding binding = boundaries.bind(id, {bound_, dynamic_ ? &dynamic_->graph() : nullptr, measuring, fold_on_demand});
    add_node(id, add_binding(binding.call, std::move(binding.map)));
  }

  // The rule's answer if it holds at every length. Otherwise the node runs replicated.
  Answer answer_at_any_length(NodeId id, const Node& node, const Rule& rule, const Call& call) {
    const bool is_guessed = dynamic_ && dynamic_->guesses_for(node, call);
    Answer answer = ask(rule, call, is_guessed);
    const FactorMap* map = answer.binding == kAbsent ? nullptr : &bound_.bindings[answer.binding]->map;
    const auto has_shape = [](const std::optional<Operand>& input) { return !input || is_known(input->type.shape); };
    const bool may_split = node.implicit_inputs.empty() && std::ranges::all_of(call.inputs, has_shape);
    const bool is_covered = may_split && answer.why_not.empty();
    const bool is_open = map && !std::ranges::all_of(map->outputs, is_static);
    if (is_covered && !is_open && !(dynamic_ && dynamic_->affects(node, call))) return answer;
    if (is_covered ? !is_open || (may_measure() && !node.control) : may_split && is_guessed && !map) {
      if (const std::optional<std::int32_t> general = dynamic().bind(id, node, rule, call, map))
        return {*general, {}, answer.from_types};
      if (is_covered && std::ranges::count(map->inputs, Use::tensor, &TensorMap::use) > 0)
        answer.why_not = "its rule does not take other values of the dynamic dimensions";
    }
    const std::optional<FactorMap> tried = map ? std::nullopt : tried_map(node, rule, call);
    if (tried) dynamic();  // The programs will check at run time what the trials found.
    return {bind_whole(id, node, call, tried ? &*tried : map, answer.why_not), answer.why_not};
  }

  void bind_call(NodeId id, const Node& node, const Rule* rule) {
    const bool lacks_types = reads_untyped(node);
    const Call call = call_of(node, lacks_types ? nullptr : rule);
    Answer answer;
    if (!rule) {
      bound_.without_rule.insert(node.op);
      answer.why_not = "it has no rule" + rules_.misspelling_hint(node.op);
    }
    if (rule && !lacks_types) {
      answer = answer_at_any_length(id, node, *rule, call);
    } else {
      answer.binding = bind_whole(id, node, call, nullptr, answer.why_not);
    }
    if (!answer.why_not.empty()) warn(fmt::format("{} runs whole on every rank: {}", node.op, answer.why_not), id);
    add_node(id, answer.binding);
    if (answer.from_types && kind_ != GraphKind::body_at_any_length) folder_.fold_from_types(bound_.nodes.size() - 1);
  }

  void add_node(NodeId id, std::int32_t binding) {
    const Node& node = graph_.nodes[id];
    const FactorMap& map = bound_.bindings[binding]->map;
    BoundNode& added = bound_.nodes.emplace_back(id, binding, all_inputs(node), node.outputs);
    for (std::size_t i = 0; i < added.inputs.size(); ++i) {
      if (map.inputs[i].use != Use::tensor) added.inputs[i] = kAbsent;
    }
    added.outputs.resize(map.outputs.size(), kAbsent);
    for (std::size_t i = 0; i < added.outputs.size(); ++i) {
      const TensorId output = added.outputs[i];
      if (output == kAbsent) continue;
      bound_.types[output] = map.outputs[i].type;
      folder_.set_producer(output, bound_.nodes.size() - 1);
      declared_types_.inherit_trust(added.inputs, output);
      if (!graph_.tensors[output].type || (dynamic_ && dynamic_->is_guessed(output))) continue;
      if (!declared_types_.check(bound_, output, typical_type(output)))
        warn(fmt::format("the rule of {} gives another type than the model declares, and is followed", node.op), id);
    }
  }

  const Graph& graph_;
  const Registry& registry_;
  const Symbols& symbols_;
  GraphKind kind_;
  BoundGraph bound_;
  std::optional<DynamicBinder> dynamic_;
  std::map<NodeId, ControlRule> control_rules_;
  NodeRules rules_;
  DeclaredTypes declared_types_;
  ConstantFolder folder_;
  // By tensor: whether neither a rule nor the model gives it a dtype and a rank. Its type is then opaque.
  std::vector<bool> is_untyped_;
  std::map<const Rule*, absl::flat_hash_map<Call, Answer>> answers_;
  std::map<std::string, NodeId> warnings_;  // Each with the first node that it concerns.
};

}  // namespace

BoundGraph bind_graph(const Graph& graph, const Registry& registry, const Dims& dims,
                      const std::vector<std::string>& dynamic, const Dims& longest, BoundaryBinder* boundaries) {
  return GraphBinder(graph, registry, Symbols(graph, dims, dynamic, longest), GraphKind::model).bind(boundaries);
}

}  // namespace shardwright
