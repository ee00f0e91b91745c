#include "planner/pipeline/partition.h"

#include "planner/dynamic/dynamic_graph.h"
#include "planner/training/gradient.h"

namespace shardwright {
namespace {

void add_once(std::vector<TensorId>& ids, TensorId id) {
  if (std::ranges::count(ids, id) == 0) ids.push_back(id);
}

class Partitioner {
 public:
  Partitioner(const Task& task, const std::vector<bool>& is_anchored, const std::vector<std::int32_t>& starts)
      : task_(task),
        graph_(task.graph),
        is_anchored_(is_anchored),
        starts_(starts),
        found_(starts.size()),
        node_seen_by_(graph_.nodes.size(), kAbsent),
        tensor_seen_by_(task.uses.size(), kAbsent) {}

  Partition partition() && {
    for (const TensorId output : graph_.outputs) found_[stage_giving(output)].outputs.push_back(output);
    for (std::int32_t stage = 0; stage < found_.size(); ++stage) fill(stage);
    return std::move(found_);
  }

 private:
  std::int32_t stage_of(std::int32_t node) const {
    return static_cast<std::int32_t>(std::ranges::upper_bound(starts_, node) - starts_.begin()) - 1;
  }

  std::int32_t stage_giving(TensorId output) const {
    const Uses& uses = task_.uses[output];
    if (uses.producer.node != kAbsent && is_anchored_[uses.producer.node]) return stage_of(uses.producer.node);
    const auto pair = std::ranges::find(graph_.carried, output, &Carried::output);
    const bool is_read = pair != graph_.carried.end() && !task_.uses[pair->input].readers.empty();
    return is_read ? stage_of(task_.uses[pair->input].readers[0].node) : std::ssize(found_) - 1;
  }

  void fill(std::int32_t stage) {
    StagePart& part = found_[stage];
    part.first_node = starts_[stage];
    const std::size_t end = stage + 1 < starts_.size() ? starts_[stage + 1] : graph_.nodes.size();
    for (std::int32_t node = starts_[stage]; node < end; ++node) {
      if (is_anchored_[node]) run(stage, node);
    }
    for (const TensorId output : part.outputs) wanted_.push_back(output);
    for (const auto& [output, input] : graph_.carried) {
      if (std::ranges::count(part.outputs, output) > 0) wanted_.push_back(input);
    }
    provide_wanted(stage);
    if (graph_.dynamic) want_lengths(stage);
    provide_wanted(stage);
    std::ranges::sort(part.nodes);
    std::ranges::sort(part.stored);
    std::ranges::sort(part.received, {}, &Crossing::tensor);
    for (const Crossing& crossing : part.received) found_[crossing.from].sent.push_back(crossing);
    for (const TensorId input : graph_.inputs) {
      if (tensor_seen_by_[input] == stage) part.inputs.push_back(input);
    }
  }

  void run(std::int32_t stage, std::int32_t node) {
    if (std::exchange(node_seen_by_[node], stage) == stage) return;
    found_[stage].nodes.push_back(node);
    std::ranges::copy_if(graph_.nodes[node].inputs, std::back_inserter(wanted_),
                         [](TensorId id) { return id != kAbsent; });
  }

  void provide_wanted(std::int32_t stage) {
    while (!wanted_.empty()) {
      const TensorId id = wanted_.back();
      wanted_.pop_back();
      if (std::exchange(tensor_seen_by_[id], stage) == stage) continue;
      const std::int32_t producer = task_.uses[id].producer.node;
      if (producer == kAbsent) {
        if (graph_.graph->tensors[id].is_stored()) found_[stage].stored.push_back(id);
      } else if (!is_anchored_[producer]) {
        run(stage, producer);
      } else if (const std::int32_t from = stage_of(producer); from < stage) {
        found_[stage].received.push_back({id, from, stage, gives_gradient(stage, id)});
      }
    }
  }

  bool gives_gradient(std::int32_t stage, TensorId id) const {
    return task_.load && task_.load->has_gradient(id) &&
           std::ranges::any_of(task_.uses[id].readers, [&](Socket reader) {
             return stage_of(reader.node) == stage && task_.load->nodes[reader.node].goes_back();
           });
  }

  // A program reads a dynamic length from any tensor that has it. A stage that has no such tensor gets the one that
  // the whole model reads it from, unless that is another stage's cache.
  void want_lengths(std::int32_t stage) {
    const DynamicGraph& dynamic = *graph_.dynamic;
    std::vector<bool> is_shown(dynamic.formulas.size());
    const auto show = [&](TensorId id) {
      for (const FormulaId extent : dynamic.tensors[id].shape) is_shown[extent] = true;
    };
    for (const Crossing& crossing : found_[stage].received) show(crossing.tensor);
    for (const TensorId input : graph_.inputs) {
      if (tensor_seen_by_[input] == stage) show(input);
    }
    for (FormulaId id = 0; id < dynamic.formulas.size(); ++id) {
      const TensorId source = dynamic.formulas[id].tensor;
      if (source == kAbsent || is_shown[id] || task_.uses[source].carried_with != kAbsent) continue;
      if (task_.uses[source].producer.node < starts_[stage] || !is_anchored_[task_.uses[source].producer.node])
        wanted_.push_back(source);
    }
  }

  const Task& task_;
  const BoundGraph& graph_;
  const std::vector<bool>& is_anchored_;
  const std::vector<std::int32_t>& starts_;
  Partition found_;
  // The last stage to have come upon each.
  std::vector<std::int32_t> node_seen_by_;
  ById<TensorId, std::int32_t> tensor_seen_by_;
  std::vector<TensorId> wanted_;
};

// Layers are numbered from 0 again. A node that is borrowed from elsewhere joins the unit of the next one.
void place_nodes(Workload& load, const Workload& whole, const StagePart& part) {
  const std::int32_t first_own = std::min<std::int32_t>(part.first_node, std::ssize(whole.nodes) - 1);
  std::int32_t layer = kAbsent;
  for (const std::int32_t node : part.nodes) {
    NodeTraining& own = load.nodes.emplace_back(whole.nodes[node]);
    if (node < first_own) {
      own.layer = kAbsent;
      own.unit = whole.nodes[first_own].unit;
      own.bucket = whole.nodes[first_own].bucket;
    }
    if (own.layer != kAbsent) {
      load.layers += std::exchange(layer, own.layer) != own.layer;
      own.layer = load.layers - 1;
    }
    if (node == whole.loss_start && part.sent.empty()) load.loss_start = std::ssize(load.nodes) - 1;
  }
}

Workload workload_of(const Workload& whole, const StagePart& part, const BoundGraph& graph) {
  Workload load{.training = whole.training, .tensors = whole.tensors};
  place_nodes(load, whole, part);
  for (TensorTraining& tensor : load.tensors) tensor.has_gradient = false;
  for (const TensorId id : graph.outputs) load.tensors[id].has_gradient = whole.has_gradient(id);
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const BoundNode& node = graph.nodes[index];
    if (std::ranges::none_of(node.outputs, [&](TensorId id) { return load.has_gradient(id); })) {
      load.nodes[index].gradients = 0;
      load.nodes[index].saved = {};
      continue;
    }
    for (const TensorId id : node.inputs) {
      if (id != kAbsent) load.tensors[id].has_gradient = whole.has_gradient(id);
    }
  }
  for (TensorTraining& tensor : load.tensors) tensor.trained = tensor.trained && tensor.has_gradient;
  for (const auto* ends : {&graph.inputs, &graph.outputs}) {
    for (const TensorId id : *ends) load.tensors[id].is_fused = false;
  }
  return load;
}

Layout crossing_gradient(const Task& whole, const Assignment& layouts, TensorId tensor) {
  if (!layouts.held[tensor].empty()) return layouts.gradients[tensor][0];
  const std::int32_t node = whole.uses[tensor].producer.node;
  const Axes equal = equal_for_results(whole.graph.binding_of(whole.graph.nodes[node]).map, layouts.strategies[node],
                                       layouts.equal_gradients[node], whole.load->is_mirrored());
  return gradient_layout(crossing_layout(whole, layouts, tensor), whole.machine.mesh(), equal);
}

}  // namespace

Partition partition_at(const Task& task, const std::vector<bool>& is_anchored,
                       const std::vector<std::int32_t>& starts) {
  return Partitioner(task, is_anchored, starts).partition();
}

Task task_of(const Task& whole, const StagePart& part) {
  const BoundGraph& all = whole.graph;
  BoundGraph graph{.graph = all.graph,
                   .inputs = part.inputs,
                   .outputs = part.outputs,
                   .types = all.types,
                   .folded = all.folded,
                   .bindings = all.bindings,
                   .without_rule = all.without_rule,
                   .dynamic = all.dynamic,
                   .nesting = all.nesting,
                   .lengths = all.lengths};
  for (const std::int32_t node : part.nodes) graph.nodes.push_back(all.nodes[node]);
  for (const Crossing& crossing : part.received) graph.inputs.push_back(crossing.tensor);
  for (const Crossing& crossing : part.sent) add_once(graph.outputs, crossing.tensor);
  std::ranges::copy_if(all.carried, std::back_inserter(graph.carried),
                       [&](const Carried& pair) { return std::ranges::count(part.outputs, pair.output) > 0; });
  Task task{.machine = whole.machine, .graph = std::move(graph), .overhead = whole.overhead};
  task.uses = uses_of(task.graph);
  if (!whole.load) return task;
  task.load = workload_of(*whole.load, part, task.graph);
  task.stage_rows = {.tensors = whole.pipelining.rows.tensors};
  for (const std::int32_t node : part.nodes) task.stage_rows->nodes.push_back(whole.pipelining.rows.nodes[node]);
  return task;
}

Assignment assignment_of(const Task& whole, const Assignment& layouts, const StagePart& part, const Task& stage) {
  Assignment own{.step = options_of(stage, layouts.step)};
  for (const std::int32_t node : part.nodes) {
    own.strategies.push_back(layouts.strategies[node]);
    if (stage.load) own.equal_gradients.push_back(layouts.equal_gradients[node]);
  }
  own.held.resize(stage.uses.size());
  if (stage.load) own.gradients.resize(stage.uses.size());
  const auto hold = [&](TensorId id, bool crosses) {
    own.held[id] = layouts.held[id];
    // A second layout is for readers to share.
    if (stage.uses[id].readers.empty() && own.held[id].size() > 1) own.held[id].resize(1);
    if (crosses && own.held[id].empty()) own.held[id] = {crossing_layout(whole, layouts, id)};
    if (!stage.load || !stage.load->has_gradient(id) || own.held[id].empty()) return;
    own.gradients[id] = layouts.gradients[id];
    own.gradients[id].resize(own.held[id].size());
    if (crosses) own.gradients[id][0] = crossing_gradient(whole, layouts, id);
    if (stage.load->tensors[id].trained) own.states[id] = layouts.states.at(id);
  };
  for (TensorId id{}; id < stage.uses.size(); ++id) {
    const Uses& uses = stage.uses[id];
    if (uses.producer.node != kAbsent || !uses.readers.empty() || uses.is_output) hold(id, false);
  }
  for (const TensorId id : part.inputs) hold(id, false);
  for (const auto* crossings : {&part.received, &part.sent}) {
    for (const Crossing& crossing : *crossings) hold(crossing.tensor, true);
  }
  return own;
}

StepOptions options_of(const Task& stage, StepOptions options) {
  if (!stage.load || stage.load->loss_start == kAbsent) options.loss_chunks = 1;
  options.schedule = Schedule::one_f_one_b;
  options.virtual_stages = 1;
  return options;
}

Layout crossing_layout(const Task& whole, const Assignment& layouts, TensorId tensor) {
  const auto& held = layouts.held[tensor];
  return held.empty() ? produced_layout(whole, layouts, whole.uses[tensor].producer) : held[0];
}

}  // namespace shardwright
