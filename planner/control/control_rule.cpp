#include "planner/control/control_rule.h"

#include <algorithm>
#include <list>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "planner/control/dim_union.h"

namespace shardwright {
namespace {

// Rules read the contents of floats only as scale factors, such as Resize's, so larger float inputs are not folded.
constexpr std::int64_t kMostFloatsRead = 8;
// Far beyond any real step, and within what a factor map may state.
constexpr double kMostFlops = 1e29;

template <typename List>
List without_dim(List list, std::optional<int> dim) {
  if (dim) list.erase(list.begin() + checked_dim(*dim, list.size()));
  return list;
}

template <typename List>
List with_dim(List list, std::optional<int> dim, typename List::value_type entry) {
  if (dim) list.insert(list.begin() + checked_dim(*dim, list.size() + 1), entry);
  return list;
}

// A type that both have, with unknown extents where they differ.
TensorType common_type(TensorType a, const TensorType& b) {
  if (a.dtype != b.dtype || a.shape.size() != b.shape.size())
    unsupported("a result is {} or {}, depending on the way taken", to_text(a), to_text(b));
  for (std::size_t dim = 0; dim < a.shape.size(); ++dim) {
    if (a.shape[dim] != b.shape[dim]) a.shape[dim] = kUnknown;
  }
  return a;
}

std::optional<std::int64_t> number_in(const Literal* literal) {
  return literal && literal->ints.size() == 1 ? std::optional(literal->ints[0]) : std::nullopt;
}

// The bodies that one call may run, bound at its types.
class BoundBodies {
 public:
  BoundBodies(const Control& control, const Call& call, const BindBody& bind_body)
      : control_(control), call_(call), bind_body_(bind_body) {
    const std::optional<std::int64_t> condition = known_input(control.condition);
    is_decided_ = control.is_branch && condition;
    for (std::size_t i = 0; i < control.bodies.size(); ++i) {
      if (!is_decided_ || i == control.body_for(*condition)) add(control.bodies[i]);
    }
  }

  std::vector<std::shared_ptr<const Literal>> values() const {
    std::vector<std::shared_ptr<const Literal>> values;
    for (std::size_t i = 0; is_decided_ && i < control_.yields.size(); ++i)
      values.push_back(value_of(bound_[0], control_.yields[i].output));
    return values;
  }

  FactorMap map() const {
    FactorMap map;
    for (int i = 0; i < call_.inputs.size(); ++i)
      map.inputs.push_back(use_of(i) == Use::absent ? TensorMap() : TensorMap::whole(call_.inputs[i]->type, use_of(i)));
    for (int i = 0; i < call_.output_count; ++i) map.outputs.push_back(TensorMap::whole(output_type(i)));
    add_factors(map);
    map = completed(std::move(map), call_);
    // An output that lacks a factor, such as a loop's counter, comes out the same from every shard.
    for (FactorId id = 0; id < map.factors.size(); ++id) {
      const auto has_it = [&](const TensorMap& output) { return output.has(id); };
      map.factors[id].whole = std::ranges::none_of(map.outputs, has_it);
    }
    for (const BoundGraph& body : bound_) {
      if (!body.warnings.empty()) return kept_whole(std::move(map), "in its body, " + body.warnings[0]);
    }
    return map;
  }

 private:
  static TensorId output_of(const BoundGraph& body, int output) { return body.outputs[output]; }

  static std::shared_ptr<const Literal> value_of(const BoundGraph& body, int output) {
    const TensorId id = output_of(body, output);
    return body.folded[id] ? body.folded[id] : body.graph->tensors[id].value;
  }

  const TensorType& yielded(const BoundGraph& body, int output) const {
    return body.types[output_of(body, control_.yields[output].output)];
  }

  std::optional<std::int64_t> known_input(int input) const {
    return input == kAbsent ? std::nullopt : number_in(call_.inputs[input]->value.get());
  }

  void feed(Tensor& input, const Control::Feed& from) const {
    if (from.input == kAbsent) return;
    const auto& [type, value] = *call_.inputs[from.input];
    input.type = {type.dtype, without_dim(type.shape, from.sliced)};
    input.symbols.clear();
    if (!value || from.sliced || from.state != kAbsent) return;
    input.role = Role::constant;
    input.value = value;
  }

  // Makes unknown each extent of a loop-carried input that the body changes. Returns whether there was any, in which
  // case the body must be bound again.
  bool widen(Graph& body, const BoundGraph& bound) const {
    bool widened = false;
    for (std::size_t i = 0; i < control_.feeds.size(); ++i) {
      if (control_.feeds[i].state == kAbsent) continue;
      TensorType& fed = *body.tensors[body.inputs[i]].type;
      TensorType common = common_type(fed, yielded(bound, control_.feeds[i].state));
      widened = widened || common != fed;
      fed = std::move(common);
    }
    return widened;
  }

  void add(const Graph& original) {
    Graph& body = graphs_.emplace_back(original);
    for (std::size_t i = 0; i < control_.feeds.size(); ++i) feed(body.tensors[body.inputs[i]], control_.feeds[i]);
    BoundGraph& bound = bound_.emplace_back(bind_body_(body));
    while (widen(body, bound)) bound = bind_body_(body);
  }

  // The loop's trip count, or kUnknown if it depends on the data. With `at_most`, the loop is taken not to end early.
  std::int64_t rounds(bool at_most) const {
    if (control_.trips) return *control_.trips;
    for (const Control::Feed& from : control_.feeds) {
      if (!from.sliced) continue;
      const Shape& shape = call_.inputs[from.input]->type.shape;
      return shape[checked_dim(*from.sliced, shape.size())];
    }
    const std::optional<std::int64_t> limit = known_input(control_.rounds);
    // After zero rounds, runtimes give a stacked output no shape that can be relied on.
    if (!limit || *limit < 1 || *limit > kMaxElements) return kUnknown;
    const bool starts = control_.condition == kAbsent || known_input(control_.condition).value_or(0) != 0;
    const bool goes_on = number_in(value_of(bound_[0], control_.goes_on).get()).value_or(0) != 0;
    return at_most || (starts && goes_on) ? *limit : kUnknown;
  }

  TensorType output_type(int output) const {
    const BoundGraph& body = bound_[0];
    const auto state = std::ranges::find(control_.feeds, output, &Control::Feed::state);
    if (state != control_.feeds.end()) return body.types[body.inputs[state - control_.feeds.begin()]];
    TensorType type = yielded(body, output);
    for (const BoundGraph& other : bound_) type = common_type(type, yielded(other, output));
    if (const std::optional<int> dim = control_.yields[output].stacked)
      type.shape = with_dim(type.shape, dim, rounds(/*at_most=*/false));
    return type;
  }

  // A branch whose condition is known does not use the inputs that only its other body reads.
  Use use_of(int input) const {
    if (!call_.inputs[input]) return Use::absent;
    if (!is_decided_) return Use::tensor;
    if (input == control_.condition) return Use::argument;
    const Graph& body = graphs_.front();
    const TensorId fed =
        body.inputs[std::ranges::find(control_.feeds, input, &Control::Feed::input) - control_.feeds.begin()];
    const auto reads_it = [&](const Node& node) { return std::ranges::count(all_inputs(node), fed) > 0; };
    const bool is_read = std::ranges::count(body.outputs, fed) > 0 || std::ranges::any_of(body.nodes, reads_it);
    return is_read ? Use::tensor : Use::absent;
  }

  void connect(DimUnion& dims, const BoundGraph& body, const std::vector<DimClassIds>& inputs,
               const std::vector<DimClassIds>& outputs) const {
    const std::vector<DimClassIds> own = dims.add(body);
    const auto classes_yielded = [&](int output) { return own[output_of(body, control_.yields[output].output)]; };
    for (std::size_t i = 0; i < control_.feeds.size(); ++i) {
      const auto [input, sliced, state] = control_.feeds[i];
      const DimClassIds& fed = own[body.inputs[i]];
      if (input == kAbsent) continue;
      dims.join(without_dim(inputs[input], sliced), fed);
      if (sliced) dims.forbid_split({inputs[input][checked_dim(*sliced, inputs[input].size())]});
      if (state != kAbsent) dims.join(fed, classes_yielded(state));
    }
    for (int i = 0; i < outputs.size(); ++i)
      dims.join(without_dim(outputs[i], control_.yields[i].stacked), classes_yielded(i));
  }

  void add_factors(FactorMap& map) const {
    DimUnion dims;
    std::vector<DimClassIds> inputs, outputs;
    for (const std::optional<Operand>& input : call_.inputs)
      inputs.push_back(dims.add(input ? input->type.shape : Shape()));
    for (const TensorMap& output : map.outputs) outputs.push_back(dims.add(output.type.shape));
    for (const BoundGraph& body : bound_) connect(dims, body, inputs, outputs);
    dims.make_factors(inputs, outputs, map);

    // Each of a branch's bodies is as likely as any other.
    double times = 1.0 / static_cast<double>(bound_.size());
    if (!control_.is_branch) {
      const std::int64_t limit = rounds(/*at_most=*/true);
      times = static_cast<double>(control_.costed_trips(limit == kUnknown ? std::nullopt : std::optional(limit)));
    }
    map.flops.emplace();
    for (std::size_t body = 0; body < bound_.size(); ++body) {
      for (const FlopTerm& term : dims.flops(body))
        map.flops->push_back({std::min(term.coefficient * times, kMostFlops), term.factors});
    }
  }

  const Control& control_;
  const Call& call_;
  const BindBody& bind_body_;
  bool is_decided_ = false;
  std::list<Graph> graphs_;  // With their inputs' types. The bound graphs refer to them.
  std::vector<BoundGraph> bound_;
};

}  // namespace

FactorMap ControlRule::bind(const Call& call) const {
  try {
    return BoundBodies(control_, call, bind_body_).map();
  } catch (const Refusal& refusal) {
    // A body that is invalid at these shapes may never run.
    unsupported("in its body, {}", refusal.what());
  }
}

std::uint64_t ControlRule::inputs_read(const Call& call) const {
  std::uint64_t read = 0;
  for (int i = 0; i < std::min<std::size_t>(call.inputs.size(), 64); ++i) {
    if (!call.inputs[i]) continue;
    const TensorType& type = call.inputs[i]->type;
    if (!is_float(type.dtype) || elements(type.shape) <= kMostFloatsRead) read |= std::uint64_t{1} << i;
  }
  return read;
}

std::vector<std::shared_ptr<const Literal>> ControlRule::values(const Call& call) const {
  return BoundBodies(control_, call, bind_body_).values();
}

}  // namespace shardwright
