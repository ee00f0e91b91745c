#include "planner/control/boundary_binder.h"

#include <algorithm>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "core/support/text.h"
#include "planner/dynamic/general_map.h"

namespace shardwright {
namespace {

// Nested trip counts multiply up to this, which keeps counts of collectives within 64 bits.
constexpr double kMostRounds = 1e12;

}  // namespace

class BoundaryBinder::NodeBinder {
 public:
  NodeBinder(BoundaryBinder& binder, NodeId id, const Context& context)
      : binder_(binder),
        nesting_(binder.nesting_),
        context_(context),
        node_(nesting_.graph.nodes[id]),
        output_(node_.outputs[0]),
        boundary_(*nesting_.nodes[id].boundary),
        body_(nesting_.bodies[boundary_.body]) {}

  Binding bind() {
    Result made = result();
    const TensorType type = define(made);
    Call call{node_.op, 0, {}, {}, 1};
    FactorMap map{.outputs = {TensorMap::whole(type)}, .flops = std::vector<FlopTerm>(), .aliases = true};
    for (const TensorId input : node_.inputs) {
      call.inputs.push_back(input == kAbsent ? std::nullopt : std::optional(Operand{type_at(input)}));
      map.inputs.push_back(input == kAbsent ? TensorMap() : TensorMap::whole(type_at(input)));
    }
    add_factors(made, map);
    map.veto = objection_of_tensors;
    map = completed(std::move(map), call);
    return {std::move(call), std::move(map)};
  }

 private:
  const Control& control() const { return *body_.control; }
  const TensorType& type_at(TensorId tensor) const { return context_.bound.types[tensor]; }
  Trips& trips() const { return binder_.trips_[boundary_.body]; }

  Extents extents_of(TensorId tensor) const {
    if (const auto known = binder_.extents_.find(tensor); known != binder_.extents_.end()) return known->second;
    const TensorType& type = type_at(tensor);
    Extents extents;
    for (const std::int64_t size : type.shape) extents.push_back({size});
    for (const Varying& varying : type.varying) {
      extents[varying.dim].formula = context_.dynamic->tensors[tensor].shape[varying.dim];
      extents[varying.dim].digits = varying;
      extents[varying.dim].length = context_.dynamic->tensors[tensor].lengths[varying.dim];
    }
    return extents;
  }

  // The extent of a dimension of the result that only the run tells, unless the model declares it.
  Extent at_run_time(int dim, std::size_t rank, std::int64_t typical, std::int64_t longest = 0) {
    const std::optional<TensorType>& declared = nesting_.graph.tensors[output_].type;
    if (declared && declared->shape.size() == rank && declared->shape[dim] != kUnknown) return {declared->shape[dim]};
    context_.dynamic = context_.make_dynamic();
    if (!context_.dynamic || typical == kUnknown) return {kUnknown};
    return {std::max<std::int64_t>(typical, 1),
            context_.dynamic->formulas.extent(output_, dim, typical, std::max(typical, longest), /*is_guessed=*/true)};
  }

  std::optional<std::int64_t> typical_number(TensorId tensor) const {
    const std::shared_ptr<const Literal> value = tensor == kAbsent ? nullptr : context_.value_of(tensor);
    return value && value->ints.size() == 1 ? std::optional(value->ints[0]) : std::nullopt;
  }

  std::optional<std::int64_t> fixed_number(TensorId tensor) const {
    const std::optional<std::int64_t> number = typical_number(tensor);
    return number && context_.dynamic && !context_.dynamic->tensors[tensor].elements.empty() ? std::nullopt : number;
  }

  Result result() {
    switch (boundary_.kind) {
      case Boundary::Kind::open: control().is_branch ? open_branch() : open_loop(); return {DType::boolean};
      case Boundary::Kind::close:
        if (node_.inputs[1] != kAbsent && fixed_number(node_.inputs[1]).value_or(0) == 0) trips().count.reset();
        return {DType::boolean};
      case Boundary::Kind::give_input: return given_input();
      case Boundary::Kind::take_input: return taken_input();
      case Boundary::Kind::take_result:
        return control().is_branch ? merged() : control().yields[boundary_.index].stacked ? stacked() : last_state();
      default: return unchanged();
    }
  }

  Result unchanged() const {
    const TensorId input = node_.inputs[0];
    if (type_at(input).dtype == DType::opaque)
      refuse("{} passes its boundary, and is no tensor", in_quotes(context_.bound.name_of(input)));
    return {type_at(input).dtype, extents_of(input)};
  }

  void open_branch() {
    const std::optional<std::int64_t> condition = fixed_number(node_.inputs[0]);
    if (condition && !control().is_always_inlined) binder_.findings_[&control()].taken = control().body_for(*condition);
    const Nesting::Body& parent = nesting_.bodies[body_.parent];
    for (std::size_t i = 0; i < control().bodies.size(); ++i) {
      nesting_.bodies[boundary_.body + i].rounds = parent.rounds;
      nesting_.bodies[boundary_.body + i].runs = parent.runs / static_cast<double>(control().bodies.size());
    }
  }

  void open_loop() {
    const TensorId condition = node_.inputs[0], limit = node_.inputs[1];
    Trips& own = trips();
    if (!own.count) {
      const std::optional<std::int64_t> fixed = control().trips ? control().trips : fixed_number(limit);
      const bool starts = condition == kAbsent || fixed_number(condition).value_or(0) != 0;
      if (starts && fixed && *fixed >= (control().trips ? 0 : 1) && *fixed <= kMaxElements) own.count = {*fixed};
    }
    const bool is_counted = own.count && limit == kAbsent && own.count->size != kUnknown;
    own.costed = control().costed_trips(is_counted ? std::optional(own.count->size) : typical_number(limit));
    const Nesting::Body& parent = nesting_.bodies[body_.parent];
    body_.rounds = std::min(parent.rounds * static_cast<double>(own.costed), kMostRounds);
    body_.runs = parent.runs * body_.rounds / parent.rounds;
  }

  Result given_input() const {
    Result given = unchanged();
    if (const std::optional<int> sliced = control().feeds[boundary_.index].sliced) {
      const Extent length = given.extents[checked_dim(*sliced, given.extents.size())];
      if (control().trips && length.formula == kAbsent && length.size != *control().trips) {
        refuse("{} has {} slices, for {} trips", in_quotes(context_.bound.name_of(node_.inputs[0])), length.size,
               *control().trips);
      }
      trips().count = length;
    }
    return given;
  }

  bool is_changing(int feed, int dim) const { return binder_.inlinings_.at(&control()).changing.contains({feed, dim}); }

  Result taken_input() {
    const Control::Feed& feed = control().feeds[boundary_.index];
    if (feed.input == kAbsent) {
      const TensorType& declared = *nesting_.graph.tensors[output_].type;
      return {declared.dtype, Extents(declared.shape.size(), {1})};
    }
    Result taken = unchanged();
    Extents& extents = taken.extents;
    if (feed.sliced) {
      taken.left_out = checked_dim(*feed.sliced, extents.size());
      extents.erase(extents.begin() + *taken.left_out);
    }
    for (int dim = 0; dim < extents.size(); ++dim) {
      if (is_changing(boundary_.index, dim)) extents[dim] = at_run_time(dim, extents.size(), extents[dim].size);
    }
    return taken;
  }

  void require_alike() const {
    const TensorType& first = type_at(node_.inputs[0]);
    for (const TensorId input : node_.inputs) {
      if (type_at(input).dtype != first.dtype || type_at(input).shape.size() != first.shape.size())
        refuse("a result is {} or {}, depending on the way taken", to_text(first), to_text(type_at(input)));
    }
  }

  Result merged() {
    require_alike();
    Result all = unchanged();
    for (int dim = 0; dim < all.extents.size(); ++dim) {
      Extent& extent = all.extents[dim];
      std::int64_t typical = extent.size, longest = 0;
      bool agree = true;
      for (const TensorId input : node_.inputs) {
        const Extent other = binder_.extents_.at(input)[dim];
        agree = agree && extent.matches(other);
        typical = std::max(typical, other.size);
        longest = std::max(longest, other.digits.longest);
      }
      if (!agree) extent = at_run_time(dim, all.extents.size(), typical, longest);
    }
    return all;
  }

  Result last_state() {
    require_alike();
    Result last = unchanged();
    const auto& feeds = control().feeds;
    const int feed = std::ranges::find(feeds, boundary_.index, &Control::Feed::state) - feeds.begin();
    const Extents next = extents_of(node_.inputs[1]);
    for (int dim = 0; dim < next.size(); ++dim) {
      if (is_changing(feed, dim)) {
        last.extents[dim] = at_run_time(dim, next.size(), next[dim].size);
      } else if (!last.extents[dim].matches(next[dim])) {
        binder_.findings_[&control()].changing.emplace(feed, dim);
      }
    }
    return last;
  }

  bool is_read_inside(FormulaId id) const {
    const Formula& formula = context_.dynamic->formulas[id];
    if (formula.tensor != kAbsent) return nesting_.is_within(nesting_.tensors[formula.tensor].body, boundary_.body);
    return std::ranges::any_of(formula.operands, [&](FormulaId operand) { return is_read_inside(operand); });
  }

  Result stacked() {
    Result stack = unchanged();
    Extents& extents = stack.extents;
    const std::size_t rank = extents.size() + 1;
    const int along = checked_dim(*control().yields[boundary_.index].stacked, rank);
    const Trips& own = trips();
    stack.added = along;
    extents.insert(extents.begin() + along, own.count ? *own.count : at_run_time(along, rank, own.costed));
    // After no round at all, runtimes know only the fixed extents.
    for (int dim = 0; dim < rank; ++dim) {
      if (dim != along && extents[dim].formula != kAbsent && (!own.count || is_read_inside(extents[dim].formula)))
        extents[dim] = at_run_time(dim, rank, extents[dim].size);
    }
    return stack;
  }

  TensorType define(Result& made) const {
    TensorType type{made.dtype, {}};
    for (const Extent& extent : made.extents) type.shape.push_back(extent.size);
    check_shape(type.shape);
    if (context_.dynamic) {
      Formulas& formulas = context_.dynamic->formulas;
      // The manifest cannot say that a digit of an output's dynamic dimension is split.
      const bool is_output = std::ranges::count(nesting_.graph.outputs, output_) > 0;
      Symbolic symbolic;
      for (Extent& extent : made.extents) {
        if (is_output || extent.digits.longest == 0) {
          extent.digits = {};
          extent.length = nesting_.graph.computes_extents ? extent.formula : kAbsent;
        }
        symbolic.shape.push_back(extent.formula == kAbsent ? formulas.integer(extent.size) : extent.formula);
        symbolic.lengths.push_back(extent.length);
      }
      type = type_of(made.dtype, symbolic, formulas);
      for (Varying& varying : type.varying) {
        Varying& digits = made.extents[varying.dim].digits;
        varying.outer = digits.outer;
        varying.inner = digits.inner;
        digits = varying;
      }
      if (!type.varying.empty() && !nesting_.graph.tensors[output_].is_link)
        context_.dynamic->tensors[output_] = symbolic;
    }
    binder_.extents_[output_] = made.extents;
    return type;
  }

  void add_factors(const Result& made, FactorMap& map) const {
    const auto is_splittable = [](const TensorMap& tensor) {
      return is_known(tensor.type.shape) && tensor.type.dtype != DType::string;
    };
    if (!is_splittable(map.outputs[0]) || !std::ranges::all_of(map.inputs, is_splittable)) return;
    for (int dim = 0; dim < made.extents.size(); ++dim) {
      const Extent& extent = made.extents[dim];
      const int source = dim + (made.left_out && dim >= *made.left_out) - (made.added && dim > *made.added);
      const auto has_it = [&](TensorId input) {
        const Extent own = extents_of(input)[source];
        return own.matches(extent) && own.length == extent.length;
      };
      if (dim == made.added || extent.size < 2 || !std::ranges::all_of(node_.inputs, has_it)) continue;
      const FactorIds factor{static_cast<FactorId>(map.factors.size())};
      map.factors.push_back({fmt::format("d{}", dim), extent.size});
      map.outputs[0].dims[dim].factors = factor;
      for (TensorMap& input : map.inputs) input.dims[source].factors = factor;
    }
  }

  BoundaryBinder& binder_;
  Nesting& nesting_;
  Context context_;
  const Node& node_;
  TensorId output_;
  Boundary boundary_;
  Nesting::Body& body_;
};

Binding BoundaryBinder::bind(NodeId node, const Context& context) { return NodeBinder(*this, node, context).bind(); }

}  // namespace shardwright
