#include "planner/step/outline.h"

#include <absl/container/flat_hash_map.h>

#include "planner/step/work.h"
#include "planner/training/recompute.h"

namespace shardwright {
namespace {

using Content = StepValue::Content;

Place held_place(TensorId tensor, std::int32_t index) { return {Place::Kind::held, false, tensor, index}; }
Place operand_place(std::int32_t node, std::int32_t index) { return {Place::Kind::operand, false, node, index}; }
Place result_place(std::int32_t node, std::int32_t index) { return {Place::Kind::result, false, node, index}; }
Place state_place(TensorId weight) { return {Place::Kind::state, false, weight}; }

class Outliner {
 public:
  Outliner(const Task& task, const HeldCounts& held, const StepOptions& options)
      : task_(task),
        graph_(task.graph),
        load_(*task.load),
        held_(held),
        shares_(task, options),
        recomputation_(choose_recomputation(task.graph, task.uses, load_, options)),
        program_{options},
        tensors_(task.uses.size()),
        nodes_(graph_.nodes.size()) {
    program_.steps.reserve(8 * nodes_.size() + 4 * tensors_.size());
    program_.values.reserve(program_.steps.capacity());
  }

  StepProgram outline() && {
    const auto nodes = static_cast<std::int32_t>(nodes_.size());
    const std::int32_t unchunked = program_.options.loss_chunks > 1 ? load_.loss_start : nodes;
    set_up();
    phase_ = Phase::microbatch;
    for (const TensorId input : graph_.inputs) hold(input, load(make_value(input, held_place(input, 0))));
    for (std::int32_t node = 0; node < unchunked; ++node) forward(node);
    if (unchunked < nodes) {
      run_loss_in_chunks();
    } else {
      // The backward pass follows at once, so the head's weight is not gathered again.
      if (load_.loss_start != kAbsent && !load_.is_mirrored()) nodes_[load_.loss_start].is_fresh = true;
      turn_round();
    }
    if (task_.stage_rows) program_.turning_window = window_;
    for (std::int32_t node = unchunked; node-- > 0;) backward(node);
    hand_back();
    update();
    return std::move(program_);
  }

 private:
  struct TensorValues {
    ValueId named = kAbsent;     // In its first held layout.
    ValueId kept = kAbsent;      // For the backward pass, if it has held layouts.
    ValueId forward = kAbsent;   // As its readers find it going forward,
    ValueId again = kAbsent;     // and going back.
    ValueId gradient = kAbsent;  // The sum so far. For a trained weight, its accumulator.
    ValueId seed = kAbsent;      // The gradient that it gets as an output.
    ValueId state = kAbsent;
    std::int32_t addends = 0;  // Of its gradient, that are still to come.
  };

  // Those of its latest run.
  struct NodeValues {
    ValueIds operands;
    ValueIds results;
    ValueId mask = kAbsent;
    bool is_due = false;    // It is to run again, or has.
    bool is_fresh = false;  // It has just run, or run again, so the backward pass may use its operands as they are.
  };

  StepValue make_value(TensorId tensor, Place place) const {
    return {.tensor = tensor,
            .content = place.of_gradient ? Content::gradient : Content::tensor,
            .dtype = graph_.types[tensor].dtype,
            .place = place,
            .scale = shares_.of_tensor(tensor)};
  }

  ValueId add(const StepValue& value) {
    program_.values.push_back(value);
    return static_cast<ValueId>(program_.values.size() - 1);
  }

  Step& emit(Action action, ValueIds operands, ValueIds results) {
    return program_.steps.emplace_back(Step{.action = action,
                                            .phase = phase_,
                                            .operands = std::move(operands),
                                            .results = std::move(results),
                                            .chunks = chunks_,
                                            .moment = moment_,
                                            .window = window_,
                                            .node_bucket = node_bucket_});
  }

  void set_work(Step& step, std::int32_t node, Work work) {
    const auto [entry, is_new] = work_ids_.try_emplace(work, program_.works.size());
    if (is_new) program_.works.push_back(std::move(work));
    step.node = node;
    step.work = entry->second;
  }

  ValueId load(const StepValue& value) { return emit(Action::load, {}, {add(value)}).results[0]; }

  ValueId transfer(ValueId from, Place to) {
    const TensorId tensor = program_.values[from].tensor;
    const ValueId result = add(make_value(tensor, to));
    Step& step = emit(Action::transfer, {from}, {result});
    if (load_.tensors[tensor].is_weight) step.purpose = to.of_gradient ? Purpose::reduce : Purpose::gather;
    return result;
  }

  ValueId accumulate(ValueId sum, ValueId addend) {
    StepValue value = program_.values[sum];
    value.storage = value.is_resident ? sum : kAbsent;
    const double passes = 2 * value.scale + program_.values[addend].scale;
    const ValueId result = add(value);
    const bool is_fused = load_.training.execution.fused && !value.is_resident;
    set_work(emit(Action::accumulate, {sum, addend}, {result}), kAbsent,
             {.outputs = {is_fused ? value.scale : passes}, .launches = is_fused ? 0.0 : 1.0});
    return result;
  }

  void set_up() {
    for (TensorId id{}; id < tensors_.size(); ++id) {
      if (!graph_.is_constant(id) || held_[id] == 0) continue;
      StepValue value = make_value(id, held_place(id, 0));
      value.is_resident = true;
      hold(id, load(value));
      if (!load_.tensors[id].trained) continue;

      const double bytes = bits_of(value.dtype) / 8.0;
      const DType wide = load_.accumulator_dtype(value.dtype);
      tensors_[id].gradient =
          load({id, Content::gradient, wide, true, value.place.gradient(), bits_of(wide) / 8.0 / bytes});
      tensors_[id].state =
          load({id, Content::state, DType::float32, true, state_place(id), load_.state_bytes(value.dtype) / bytes});
      const auto goes_back = [&](Socket reader) { return load_.nodes[reader.node].goes_back(); };
      tensors_[id].addends = static_cast<std::int32_t>(std::ranges::count_if(task_.uses[id].readers, goes_back)) +
                             task_.uses[id].is_output;
    }
  }

  // Takes a tensor that is in its first held layout through the others.
  void hold(TensorId tensor, ValueId first) {
    TensorValues& own = tensors_[tensor];
    own.named = first;
    own.forward = held_[tensor] > 1 ? transfer(first, held_place(tensor, 1)) : first;
    own.kept = load_.is_mirrored() || task_.uses[tensor].readers.size() == 1 ? own.forward : first;
  }

  void visit(std::int32_t node, bool is_backward) {
    moment_ = is_backward ? 2 * static_cast<std::int32_t>(nodes_.size()) - 1 - node : node;
    node_bucket_ = load_.nodes[node].bucket;
    const std::pair now(load_.nodes[node].unit, is_backward);
    if (chunks_ == 1 && std::exchange(visiting_, now) != now) ++window_;
  }

  void compute(std::int32_t node, Action action, ValueIds operands) {
    const BoundNode& bound = graph_.nodes[node];
    NodeValues& own = nodes_[node];
    own.operands = operands;
    own.results.clear();
    for (std::int32_t i = 0; i < bound.outputs.size(); ++i) {
      own.results.push_back(bound.outputs[i] == kAbsent ? kAbsent
                                                        : add(make_value(bound.outputs[i], result_place(node, i))));
    }
    if (load_.nodes[node].is_view) program_.values[own.results[0]].storage = operands[0];
    ValueIds results = own.results;
    if (graph_.binding_of(bound).map.keeps_mask && load_.nodes[node].goes_back() && results[0] != kAbsent) {
      StepValue mask = program_.values[results[0]];
      mask.scale *= 8.0 / bits_of(std::exchange(mask.dtype, DType::boolean));
      mask.content = Content::mask;
      results.push_back(own.mask = add(mask));
    }
    set_work(emit(action, std::move(operands), std::move(results)), node, forward_work(task_, shares_, node));
  }

  ValueId forward_operand(std::int32_t node, std::int32_t index) {
    const TensorId tensor = graph_.nodes[node].inputs[index];
    return tensor == kAbsent ? kAbsent : transfer(tensors_[tensor].forward, operand_place(node, index));
  }

  // Any operand that is already in `nodes_` was made ready before a loop.
  void forward(std::int32_t node) {
    visit(node, false);
    const BoundNode& bound = graph_.nodes[node];
    ValueIds operands = nodes_[node].operands;
    operands.resize(bound.inputs.size(), kAbsent);
    for (std::int32_t i = 0; i < operands.size(); ++i) {
      if (operands[i] == kAbsent) operands[i] = forward_operand(node, i);
    }
    compute(node, Action::forward, std::move(operands));
    for (std::size_t i = 0; i < bound.outputs.size(); ++i) {
      const TensorId tensor = bound.outputs[i];
      if (tensor == kAbsent) continue;
      const ValueId result = tensors_[tensor].forward = nodes_[node].results[i];
      if (held_[tensor] > 0) hold(tensor, transfer(result, held_place(tensor, 0)));
    }
  }

  // A layout that is kept is the first, so the second may have to be made again.
  ValueId shared_again(TensorId tensor) {
    TensorValues& own = tensors_[tensor];
    if (own.again != kAbsent) return own.again;
    const bool is_last = program_.values[own.kept].place.index == held_[tensor] - 1;
    return own.again = is_last ? own.kept : transfer(own.kept, held_place(tensor, 1));
  }

  ValueId saved_operand(std::int32_t node, std::int32_t index) {
    const TensorId tensor = graph_.nodes[node].inputs[index];
    if (tensor == kAbsent) return kAbsent;
    if (nodes_[node].is_fresh) return nodes_[node].operands[index];
    const auto [producer, output] = task_.uses[tensor].producer;
    if (recomputation_.dropped[tensor]) recompute(producer);
    if (held_[tensor] > 0) return transfer(shared_again(tensor), operand_place(node, index));
    if (!recomputation_.dropped[tensor]) return nodes_[node].operands[index];
    return transfer(nodes_[producer].results[output], operand_place(node, index));
  }

  // Runs the node again, after those that make the dropped tensors that it depends on.
  void recompute(std::int32_t last) {
    if (nodes_[last].is_fresh) return;
    std::vector<std::int32_t> needed{last};
    nodes_[last].is_due = true;
    for (std::size_t next = 0; next < needed.size(); ++next) {
      for (const TensorId tensor : graph_.nodes[needed[next]].inputs) {
        if (tensor == kAbsent || !recomputation_.dropped[tensor]) continue;
        const std::int32_t producer = task_.uses[tensor].producer.node;
        if (!std::exchange(nodes_[producer].is_due, true)) needed.push_back(producer);
      }
    }
    std::ranges::sort(needed);
    for (const std::int32_t node : needed) run_again(node);
  }

  void run_again(std::int32_t node) {
    const BoundNode& bound = graph_.nodes[node];
    ValueIds operands;
    for (std::int32_t i = 0; i < bound.inputs.size(); ++i) operands.push_back(saved_operand(node, i));
    compute(node, Action::recompute, std::move(operands));
    nodes_[node].is_fresh = true;
    for (std::size_t i = 0; i < bound.outputs.size(); ++i) {
      const TensorId tensor = bound.outputs[i];
      if (tensor == kAbsent || held_[tensor] == 0 || !recomputation_.dropped[tensor]) continue;
      tensors_[tensor].kept = transfer(nodes_[node].results[i], held_place(tensor, 0));
    }
  }

  // If `node` is the first of a checkpointed layer to go back. Nodes that only make kept tensors without gradients,
  // such as the tables that all layers read, do not run again.
  void recompute_layer(std::int32_t node) {
    const std::int32_t layer = load_.nodes[node].layer;
    if (layer == kAbsent || !recomputation_.whole_layers[layer]) return;
    recomputation_.whole_layers[layer] = false;
    std::int32_t first = node;
    while (first > 0 && load_.nodes[first - 1].layer == layer) --first;
    for (std::int32_t each = first; each <= node; ++each) {
      if (load_.nodes[each].goes_back()) recompute(each);
    }
  }

  // The forward pass is over: the host takes the outputs, and gives their gradients.
  void turn_round() {
    for (const TensorId output : graph_.outputs) {
      TensorValues& own = tensors_[output];
      Step& step = emit(Action::load, {own.named}, {});
      if (!load_.has_gradient(output) || own.seed != kAbsent) continue;
      step.results = {own.seed = add(make_value(output, held_place(output, 0).gradient()))};
      if (load_.tensors[output].trained) add_gradient(output, own.seed);
    }
  }

  void hand_back() {
    for (const TensorId input : graph_.inputs) {
      if (!load_.has_gradient(input)) continue;
      const ValueId sum = tensors_[input].gradient;
      emit(Action::load, {held_[input] > 1 ? transfer(sum, held_place(input, 0).gradient()) : sum}, {});
    }
  }

  // `addend` is the gradient of one use of the tensor.
  void add_gradient(TensorId tensor, ValueId addend) {
    TensorValues& own = tensors_[tensor];
    if (held_[tensor] > 0 && addend != own.seed)
      addend = transfer(addend, held_place(tensor, held_[tensor] - 1).gradient());
    own.gradient = own.gradient == kAbsent ? addend : accumulate(own.gradient, addend);
    if (!load_.tensors[tensor].trained || --own.addends > 0) return;
    phase_ = Phase::last_microbatch;
    const ValueId accumulator = own.gradient;
    own.gradient = transfer(accumulator, state_place(tensor));
    program_.steps.back().purpose = Purpose::reduce;
    program_.values[own.gradient].content = Content::gradient;
    program_.values[own.gradient].storage = accumulator;
    reduced_.push_back(tensor);
    phase_ = Phase::microbatch;
  }

  ValueId result_gradient(std::int32_t node, std::int32_t index) {
    const TensorId tensor = graph_.nodes[node].outputs[index];
    if (!load_.has_gradient(tensor)) return kAbsent;
    const TensorValues& own = tensors_[tensor];
    ValueId sum = own.gradient;
    if (sum != kAbsent && held_[tensor] > 1) sum = transfer(sum, held_place(tensor, 0).gradient());
    if (own.seed != kAbsent) sum = sum == kAbsent ? own.seed : accumulate(sum, own.seed);
    return transfer(sum, result_place(node, index).gradient());
  }

  ValueIds backward_operands(std::int32_t node) {
    const BoundNode& bound = graph_.nodes[node];
    const NodeTraining& own = load_.nodes[node];
    const auto is_dropped = [&](std::int32_t i) {
      return bound.outputs[i] != kAbsent && recomputation_.dropped[bound.outputs[i]];
    };
    // A fused kernel keeps its mask, though not its result.
    bool is_missing = nodes_[node].mask != kAbsent && is_dropped(0) && !load_.tensors[bound.outputs[0]].is_fused;
    for (std::int32_t i = 0; i < bound.outputs.size(); ++i)
      is_missing = is_missing || (own.saves_result(i) && is_dropped(i));
    if (is_missing) recompute(node);

    ValueIds operands;
    for (std::int32_t i = 0; i < bound.outputs.size(); ++i) operands.push_back(result_gradient(node, i));
    for (std::int32_t i = 0; i < bound.inputs.size(); ++i)
      operands.push_back(own.saves(i) ? saved_operand(node, i) : kAbsent);
    for (std::int32_t i = 0; i < bound.outputs.size(); ++i)
      operands.push_back(own.saves_result(i) ? nodes_[node].results[i] : kAbsent);
    operands.push_back(nodes_[node].mask);
    return operands;
  }

  void backward(std::int32_t node) {
    if (!load_.nodes[node].goes_back()) return;
    visit(node, true);
    recompute_layer(node);
    const BoundNode& bound = graph_.nodes[node];
    ValueIds operands = backward_operands(node), gradients;
    for (std::int32_t i = 0; i < bound.inputs.size(); ++i) {
      if (!load_.has_gradient(bound.inputs[i])) {
        gradients.push_back(kAbsent);
        continue;
      }
      StepValue value = make_value(bound.inputs[i], operand_place(node, i).gradient());
      if (hands_gradient_on(task_, node, i) && !leaves_loop(bound.inputs[i])) value.storage = operands[0];
      gradients.push_back(add(value));
    }
    set_work(emit(Action::backward, std::move(operands), gradients), node, backward_work(task_, shares_, node));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i] == kAbsent) continue;
      if (leaves_loop(bound.inputs[i])) {
        after_loop_.push_back(gradients[i]);
      } else {
        add_gradient(bound.inputs[i], gradients[i]);
      }
    }
  }

  bool leaves_loop(TensorId tensor) const {
    return chunks_ > 1 && !shares_.is_chunked(task_.uses[tensor].producer.node);
  }

  // Each chunk of rows goes through the loss and straight back, so the logits never exist whole. What the loop reads
  // is moved before it, and the gradients that it adds up are moved after it.
  void run_loss_in_chunks() {
    const auto end = static_cast<std::int32_t>(nodes_.size());
    visit(load_.loss_start, false);
    for (std::int32_t node = load_.loss_start; node < end; ++node) {
      const std::vector<TensorId>& inputs = graph_.nodes[node].inputs;
      for (std::int32_t i = 0; i < inputs.size(); ++i) {
        const bool is_inside = inputs[i] == kAbsent || shares_.is_chunked(task_.uses[inputs[i]].producer.node);
        nodes_[node].operands.push_back(is_inside ? kAbsent : forward_operand(node, i));
      }
    }
    chunks_ = program_.options.loss_chunks;
    for (std::int32_t node = load_.loss_start; node < end; ++node) {
      forward(node);
      nodes_[node].is_fresh = true;
    }
    turn_round();
    for (std::int32_t node = end; node-- > load_.loss_start;) backward(node);
    chunks_ = 1;
    for (const ValueId gradient : after_loop_) add_gradient(program_.values[gradient].tensor, gradient);
  }

  // In the order in which the gradients were reduced, so that the first updates hide the last reductions.
  void update() {
    phase_ = Phase::update;
    moment_ = 2 * static_cast<std::int32_t>(nodes_.size()) - 1;
    for (const TensorId weight : reduced_) {
      const TensorValues& own = tensors_[weight];
      node_bucket_ = load_.nodes[task_.uses[weight].readers[0].node].bucket;
      const std::pair now(node_bucket_, false);
      if (std::exchange(visiting_, now) != now || weight == reduced_[0]) ++window_;
      StepValue value = make_value(weight, state_place(weight));
      value.storage = own.kept;
      const ValueId stepped = add(value);
      // It reads the gradient, and reads and writes the state and the weight. One launch serves many weights.
      const double wide = bits_of(load_.accumulator_dtype(value.dtype)) / static_cast<double>(bits_of(value.dtype));
      set_work(emit(Action::update, {own.gradient, own.state}, {stepped}), kAbsent,
               {.outputs = {wide + 2 * program_.values[own.state].scale + 2}});
      program_.values[transfer(stepped, held_place(weight, 0))].storage = own.kept;
      program_.steps.back().purpose = Purpose::publish;
    }
  }

  const Task& task_;
  const BoundGraph& graph_;
  const Workload& load_;
  const HeldCounts& held_;
  Shares shares_;
  Recomputation recomputation_;
  StepProgram program_;
  ById<TensorId, TensorValues> tensors_;
  std::vector<NodeValues> nodes_;
  absl::flat_hash_map<Work, std::int32_t> work_ids_;
  std::vector<ValueId> after_loop_;
  std::vector<TensorId> reduced_;

  // What the next step gets.
  Phase phase_ = Phase::setup;
  std::int32_t chunks_ = 1;
  std::int32_t moment_ = 0;
  std::int32_t window_ = 0;
  std::int32_t node_bucket_ = 0;
  std::pair<std::int32_t, bool> visiting_{0, false};  // A unit or a bucket, and whether the visit is going back.
};

}  // namespace

StepProgram outline_step(const Task& task, const HeldCounts& held, const StepOptions& options) {
  return Outliner(task, held, options).outline();
}

}  // namespace shardwright
