#include "core/rules/yaml_rule.h"

#include <atomic>
#include <mutex>
#include <numeric>

#include "core/rules/localiser.h"
#include "core/rules/matcher.h"
#include "core/rules/symbolic_sizes.h"
#include "core/rules/unmentioned.h"
#include "core/support/limits.h"

namespace shardwright {
namespace {

using MatchedShape = Matcher::MatchedShape;

class Binder {
 public:
  Binder(const std::shared_ptr<const CompiledRule>& rule, const Signature& signature, const Call& call,
         Tracer* tracer = nullptr)
      : rule_(*rule),
        signature_(signature),
        call_(call),
        tracer_(tracer),
        scope_{rule, match_arguments(signature, call)} {
    scope_.tracer = tracer;
    for (const auto& [name, expression] : rule_.lets)
      scope_.arguments.push_back({.name = name, .fallback = &expression});
  }

  FactorMap bind(std::string_view op) && {
    check_arguments();
    gather_subjects();
    matcher_.match(subjects_, rule_.pieces);
    if (tracer_) lacks_factors_ = solve_sizes(subjects_, map_.factors, *tracer_);
    const std::vector<FactorIds> pieces = bind_pieces();
    map_inputs();
    if (rule_.window) slide_window(*rule_.window);
    map_outputs(pieces);
    for (SlidingWindow& window : localiser_.windows) window.find_tensors(map_);
    mark_factors();
    if (lacks_factors_) drop_steps();
    map_.is_random = localiser_.is_random = rule_.random && is_true(interpreter_.evaluate(*rule_.random));
    // What follows changes no result, so its conditions need no guard.
    std::optional<Tracer> unguarded;
    if (tracer_) scope_.tracer = &unguarded.emplace(*tracer_);
    describe_costs();
    describe_training(op);
    describe_counts();
    const double density = this->density();
    if (rule_.paired) pair_factors(*rule_.paired, density < 1);
    scope_.tracer = nullptr;
    if (!localiser_.changes_nothing()) map_.localise = std::move(localiser_);
    map_.value = rule_.value;
    if (map_.value || !map_.decompositions.empty()) map_.scope = std::make_shared<const Scope>(std::move(scope_));
    FactorMap map = completed(std::move(map_), call_);
    for (FlopTerm& term : *map.flops) term.coefficient *= density;
    return map;
  }

 private:
  void check_arguments() {
    int taken = 0;
    for (std::size_t i = 0; i < signature_.parameters.size(); ++i) {
      const Parameter& parameter = signature_.parameters[i];
      const Scope::Argument& argument = scope_.arguments[i];
      if (argument.count == 0 && !parameter.optional) refuse("the argument {} is missing", parameter.spelling);
      if (parameter.requirement && !is_true(interpreter_.evaluate(*parameter.requirement))) {
        unsupported("its rule does not cover this value of {}", parameter.spelling);
      }
      if (argument.slot->input >= 0) taken += argument.count;
    }
    if (rule_.covers && !is_true(interpreter_.evaluate(*rule_.covers)))
      unsupported("its rule does not cover this call");
    const auto given = std::ranges::count_if(call_.inputs, [](const auto& input) { return input.has_value(); });
    if (given > taken) unsupported("it has {} inputs, and its rule takes {}", given, taken);
  }

  bool is_about_pieces(const Pattern& pattern) const {
    return !rule_.pieces.empty() && pattern.size() == 1 && pattern[0].name == rule_.pieces;
  }

  // PyTorch lets a tensor of shape [0] be joined with those of any shape, and a key-value cache starts as one.
  bool is_passed_over(const Scope::Argument& list, int position) const {
    const auto inputs = std::span(call_.inputs).subspan(list.slot->input, list.count);
    return !rule_.pieces.empty() && call_.inputs[position]->type.shape == Shape{0} &&
           std::ranges::any_of(inputs, [](const auto& input) { return input->type.shape.size() > 1; });
  }

  void gather_subjects() {
    for (const CompiledRule::TensorPattern& input : rule_.inputs) {
      const Scope::Argument* argument = scope_.argument(input.name);
      if (!argument || argument->count == 0 || argument->slot->input < 0) continue;
      const Pattern* pattern = input.pattern.chosen(interpreter_);
      for (int position = argument->slot->input; position < argument->slot->input + argument->count; ++position) {
        if (call_.inputs[position]->type.dtype == DType::opaque) unsupported("{} is not a tensor", input.name);
        if (is_passed_over(*argument, position)) continue;
        subjects_.push_back({input.name, pattern, call_.inputs[position]->type.shape});
        positions_.push_back(position);
        if (tracer_) trace_extents(subjects_.back(), tracer_->inputs[position].shape);
      }
    }
    for (const CompiledRule::TensorPattern& sizes : rule_.sizes) {
      const Pattern* pattern = sizes.pattern.chosen(interpreter_);
      const RuleValue value = value_of(sizes.name);
      if (is_none(value) || is_about_pieces(*pattern)) continue;
      const auto* traced = std::get_if<TracedValue>(&value);
      const std::vector<std::int64_t> extents = integers_in(value).ints;
      subjects_.push_back({sizes.name, pattern, Shape(extents.begin(), extents.end()), true});
      if (tracer_) trace_extents(subjects_.back(), traced ? traced->elements : FormulaIds());
      at_place([&] { return sizes.name; }, [&] { check_shape(subjects_.back().shape); });
    }
  }

  // The matcher is not shown the dynamic extents. `formulas` is empty if there are none.
  void trace_extents(MatchedShape& subject, const FormulaIds& formulas) {
    Formulas& all = tracer_->formulas;
    for (std::size_t dim = 0; dim < subject.shape.size(); ++dim) {
      subject.formulas.push_back(formulas.empty() ? all.integer(subject.shape[dim])
                                                  : all.cast(formulas[dim], DType::int64));
      if (!all.is_constant(subject.formulas.back())) subject.shape[dim] = kUnknown;
    }
  }

  // With stand-ins for the dynamic ones.
  Literal integers_in(const RuleValue& sizes) {
    const auto* traced = std::get_if<TracedValue>(&sizes);
    return converted(traced ? tracer_->stand_in(*traced) : as_literal(sizes), DType::int64);
  }

  RuleValue value_of(std::string_view name) {
    const Scope::Argument* argument = scope_.argument(name);
    return argument ? interpreter_.value_of(*argument) : RuleValue();
  }

  // What `s` or `sum(s)` stands for in each output that has it.
  std::vector<FactorIds> bind_pieces() {
    std::vector<MatchedShape*> cut;
    for (MatchedShape& subject : subjects_) {
      if (subject.piece_dim >= 0) cut.push_back(&subject);
    }
    if (cut.empty()) return {{}};
    const bool joins = std::ranges::none_of(rule_.outputs, &CompiledRule::TensorPattern::variadic);
    return joins ? std::vector{join(cut)} : parts_dynamically(*cut[0]) ? part_dynamically(*cut[0]) : part(*cut[0]);
  }

  FactorId add_piece_factor(std::int64_t size) {
    const FactorId id = matcher_.add_factor(rule_.pieces, size);
    scope_.factors.push_back({rule_.pieces, {id}});
    return id;
  }

  FactorId add_traced_piece_factor(FormulaId size) {
    const FactorId id = add_piece_factor(tracer_->stand_in(size));
    if (!tracer_->formulas.is_constant(size)) tracer_->sizes[id] = size;
    return id;
  }

  FactorIds times(std::int64_t count, FactorId piece) {
    return count == 1 ? FactorIds{piece} : FactorIds{matcher_.add_factor(std::to_string(count), count, true), piece};
  }

  // For a concatenation. Equal pieces are split alike. Of unequal ones, each rank reads what falls in its part of the
  // result.
  FactorIds join(const std::vector<MatchedShape*>& cut) {
    Shape lengths;
    for (const MatchedShape* subject : cut) lengths.push_back(subject->shape[subject->piece_dim]);
    bool equal = is_known(lengths) && std::ranges::count(lengths, lengths[0]) == lengths.size();
    const std::int64_t total = is_known(lengths) ? std::reduce(lengths.begin(), lengths.end()) : kUnknown;
    if (tracer_) {
      const FormulaId first = cut[0]->formulas[cut[0]->piece_dim];
      FormulaId sum = tracer_->formulas.integer(0);
      for (const MatchedShape* subject : cut) {
        equal = equal && subject->formulas[subject->piece_dim] == first;
        sum = tracer_->formulas.apply(Function::add, {sum, subject->formulas[subject->piece_dim]});
      }
      localiser_.joined = add_traced_piece_factor(equal ? first : sum);
    } else {
      localiser_.joined = add_piece_factor(equal ? lengths[0] : total);
    }
    Interval place;
    for (std::size_t i = 0; i < cut.size(); ++i) {
      cut[i]->dims[cut[i]->piece_dim] = {{localiser_.joined}, equal ? Fit::exact : Fit::window};
      place = {place.end, place.end + lengths[i]};
      if (!equal) localiser_.pieces.push_back({positions_[cut[i] - subjects_.data()], cut[i]->piece_dim, place});
    }
    return times(equal ? static_cast<std::int64_t>(cut.size()) : 1, localiser_.joined);
  }

  // The value of the argument that lists the pieces or, with `counts`, counts them. None if there is no such.
  RuleValue about_pieces(bool counts) {
    for (const CompiledRule::TensorPattern& sizes : rule_.sizes) {
      const Pattern& pattern = *sizes.pattern.chosen(interpreter_);
      if (!is_about_pieces(pattern) || (pattern[0].kind == PatternTerm::Kind::count) != counts) continue;
      if (RuleValue value = value_of(sizes.name); !is_none(value)) return value;
    }
    return {};
  }

  bool parts_dynamically(const MatchedShape& subject) {
    return tracer_ && (!tracer_->formulas.is_constant(subject.formulas[subject.piece_dim]) ||
                       std::holds_alternative<TracedValue>(about_pieces(false)));
  }

  // Pieces of dynamic lengths have no common divisor, so each is a factor of its own, and whole.
  std::vector<FactorIds> part_dynamically(const MatchedShape& subject) {
    const RuleValue counted = about_pieces(true);
    const std::int64_t count = is_none(counted) ? std::max(call_.output_count, 1) : as_integer(counted);
    std::vector<FactorIds> pieces;
    for (const FormulaId length :
         piece_formulas(subject.formulas[subject.piece_dim], about_pieces(false), count, *tracer_))
      pieces.push_back({add_traced_piece_factor(length)});
    return pieces;
  }

  // For a Split. The pieces are read as multiples of their greatest common divisor, and that is split.
  std::vector<FactorIds> part(MatchedShape& subject) {
    const std::int64_t total = subject.shape[subject.piece_dim];
    if (total == kUnknown) unsupported("the length of {} is not known until run time", subject.name);
    std::int64_t count = std::max(call_.output_count, 1);
    const Scope::Argument* listed = nullptr;
    for (const CompiledRule::TensorPattern& sizes : rule_.sizes) {
      const Pattern& pattern = *sizes.pattern.chosen(interpreter_);
      if (!is_about_pieces(pattern) || is_none(value_of(sizes.name))) continue;
      if (pattern[0].kind == PatternTerm::Kind::count) count = as_integer(value_of(sizes.name));
      if (pattern[0].kind != PatternTerm::Kind::count && as_literal(value_of(sizes.name)).size() > 0)
        listed = scope_.argument(sizes.name);
    }
    const Literal given = listed ? converted(as_literal(interpreter_.value_of(*listed)), DType::int64) : Literal();
    const std::vector<std::int64_t> lengths = piece_lengths(total, listed ? &given : nullptr, count);

    const std::int64_t unit = std::max<std::int64_t>(
        std::reduce(lengths.begin(), lengths.end(), total, std::gcd<std::int64_t, std::int64_t>), 1);
    const FactorId piece = add_piece_factor(unit);
    // A rank's kernel would round a short last piece in its own way.
    map_.factors[piece].whole = !listed && total % count != 0;
    subject.dims[subject.piece_dim].factors = times(total / unit, piece);
    if (listed && listed->slot) {
      Localiser::SizeArgument& argument = localiser_.sizes.emplace_back(*listed->slot, given);
      for (const std::int64_t length : given.ints)
        argument.entries.push_back({{piece}, std::min(length, total) / unit});
    }
    std::vector<FactorIds> pieces;
    pieces.reserve(lengths.size());
    for (const std::int64_t length : lengths) pieces.push_back(times(length / unit, piece));
    return pieces;
  }

  // `given` lists the lengths, or is one length to cut by. Without it there are `count` pieces.
  static std::vector<std::int64_t> piece_lengths(std::int64_t total, const Literal* given, std::int64_t count) {
    if (given && !given->type.shape.empty()) {
      const auto is_valid = [&](std::int64_t length) { return length >= 0 && length <= total; };
      if (!std::ranges::all_of(given->ints, is_valid) || std::reduce(given->ints.begin(), given->ints.end()) != total) {
        refuse("the pieces do not add up to {}", total);
      }
      return given->ints;
    }
    if ((given ? given->ints[0] : count) < 1) refuse("there must be at least one piece, of at least one element");
    const std::int64_t length =
        given ? std::min(given->ints[0], kMaxElements) : ceil_div(total, std::min(count, kMaxElements));
    if (given) count = std::max<std::int64_t>(ceil_div(total, length), 1);
    if (count > kMaxLiteralElements) refuse("{} pieces are above the limit of {}", count, kMaxLiteralElements);
    std::vector<std::int64_t> lengths(count);
    for (std::int64_t i = 0; i < count; ++i) lengths[i] = std::clamp<std::int64_t>(total - i * length, 0, length);
    return lengths;
  }

  void map_inputs() {
    map_.inputs.resize(call_.inputs.size());
    for (int i = 0; i < call_.inputs.size(); ++i) {
      const std::optional<Operand>& input = call_.inputs[i];
      if (input && std::ranges::count(positions_, i) == 0)
        map_.inputs[i] = TensorMap::whole(input->type, input->value ? Use::argument : Use::tensor);
    }
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      const MatchedShape& subject = subjects_[i];
      if (!subject.holds_sizes) {
        const auto is_in = [&](const CompiledRule::Names& names) {
          return std::ranges::count(names, subject.name) > 0;
        };
        TensorMap& input = map_.inputs[positions_[i]];
        input.use = Use::tensor;
        input.type = call_.inputs[positions_[i]]->type;
        if (tracer_) input.type.shape = subject.shape;
        input.dims = subject.dims;
        input.once = is_in(rule_.once);
        input.sampled = is_in(rule_.samples);
      } else if (const std::optional<Slot>& slot = scope_.argument(subject.name)->slot) {
        Localiser::SizeArgument& argument = localiser_.sizes.emplace_back(*slot, integers_in(value_of(subject.name)));
        for (const DimMap& dim : subject.dims)
          argument.entries.push_back({dim.fit == Fit::exact ? dim.factors : FactorIds()});
      }
    }
  }

  // From here on each of the window's factors counts the positions of the output.
  void slide_window(const CompiledRule::Window& window) {
    const FactorIds factors = scope_.factors_named(window.over);
    if (tracer_ && std::ranges::any_of(factors, [&](FactorId id) { return tracer_->sizes.contains(id); })) {
      for (std::size_t i = 0; i < factors.size(); ++i) slide_over_length(window, factors[i], i);
      return;
    }
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const auto setting = [&](std::string_view key, std::int64_t otherwise) {
        const auto found = window.settings.find(key);
        if (found == window.settings.end()) return otherwise;
        const std::vector<std::int64_t> values = as_integers(interpreter_.evaluate(found->second));
        if (values.size() != 1 && values.size() != factors.size())
          refuse("the window's {} has {} entries for {} dimensions", key, values.size(), factors.size());
        return values[i % values.size()];
      };
      const std::int64_t before = setting("before", 0);
      const SlidingWindow sliding{
          factors[i], map_.factors[factors[i]].size, setting("span", 1),     setting("stride", 1),
          before,     setting("after", before),      setting("ceil", 0) != 0};
      if (sliding.changes_nothing()) continue;
      sliding.mark(map_);
      localiser_.windows.push_back(window.onto.empty() ? sliding
                                                       : sliding.onto(scope_.factors_named(window.onto), map_));
    }
  }

  // What a shard would read depends on the length, so the factor is left only to the outputs, and stays whole.
  void slide_over_length(const CompiledRule::Window& window, FactorId factor, std::size_t position) {
    Formulas& formulas = tracer_->formulas;
    const FormulaId zero = formulas.integer(0), one = formulas.integer(1);
    const auto setting = [&](std::string_view key, FormulaId otherwise) {
      const auto found = window.settings.find(key);
      const FormulaIds values =
          found == window.settings.end() ? FormulaIds() : tracer_->elements(interpreter_.evaluate(found->second));
      return values.empty() ? otherwise : formulas.cast(values[position % values.size()], DType::int64);
    };
    const auto known = tracer_->sizes.find(factor);
    const FormulaId extent =
        known != tracer_->sizes.end() ? known->second : formulas.integer(map_.factors[factor].size);
    const FormulaId span = setting("span", one), stride = setting("stride", one), before = setting("before", zero);
    const FormulaId after = setting("after", before);
    if (span == one && stride == one && before == zero && after == zero) return;
    if (extent == kAbsent || !window.onto.empty()) unsupported("its window lies over a dynamic length");
    const FormulaId positions =
        positions_of({extent, span, stride, before, after, setting("ceil", zero) != zero}, *tracer_);
    map_.factors[factor].size = tracer_->stand_in(tracer_->sizes[factor] = positions);
    map_.factors[factor].whole = lacks_factors_ = true;
    for (TensorMap& input : map_.inputs) {
      for (DimMap& dim : input.dims) {
        if (dim.factors == FactorIds{factor}) dim = {};
      }
    }
  }

  // Steps line their operands up by factor.
  void drop_steps() {
    for (const Decomposition& decomposition : std::exchange(map_.decompositions, {})) {
      for (const FactorId id : decomposition.factors) map_.factors[id].whole = true;
    }
  }

  // By default the dtype of the input that the output belongs to.
  DType dtype_of(const CompiledRule::TensorPattern& output, std::size_t subject) {
    const RuleValue named = output.dtype ? interpreter_.evaluate(*output.dtype) : RuleValue();
    if (const auto* number = std::get_if<Literal>(&named); number && number->type == TensorType{DType::int64, {}}) {
      if (const std::optional<DType> dtype = dtype_numbered(number->ints[0])) return *dtype;
      unsupported("no dtype has the number {}", number->ints[0]);
    }
    if (!is_none(named)) return interpreter_.dtype_of(named);
    if (positions_.empty()) refuse("nothing gives the result's dtype");
    return call_.inputs[positions_[subject]]->type.dtype;
  }

  // `subject` is the input that the output belongs to, in a call on lists of tensors.
  void add_output(const CompiledRule::TensorPattern& output, const FactorIds& piece, std::size_t subject = 0) {
    const Pattern& pattern = *output.pattern.chosen(interpreter_);
    map_.outputs.push_back(matcher_.output(pattern, std::span(subjects_).subspan(subject), rule_.pieces, piece));
    map_.outputs.back().type.dtype = dtype_of(output, subject);
    scope_.outputs.emplace_back(output.variadic ? std::string_view() : output.name);
    output_names_.push_back(output.name);
  }

  // As many as `outputs` says. Else one for each tensor of the list that the output is the same as, or of the first.
  void add_listed_outputs(const CompiledRule::TensorPattern& output) {
    if (rule_.output_count) {
      const std::int64_t count = as_integer(interpreter_.evaluate(*rule_.output_count));
      if (count < 1 || count > kMaxLiteralElements) unsupported("its rule does not cover {} outputs", count);
      for (std::int64_t i = 0; i < count; ++i) add_output(output, {});
      return;
    }
    const Pattern& pattern = *output.pattern.chosen(interpreter_);
    const bool is_same = !pattern.empty() && pattern[0].kind == PatternTerm::Kind::same;
    for (std::size_t subject = 0; subject < positions_.size(); ++subject) {
      if (subjects_[subject].name == (is_same ? pattern[0].name : subjects_[0].name)) add_output(output, {}, subject);
    }
  }

  void map_outputs(const std::vector<FactorIds>& pieces) {
    for (std::size_t i = 0; i < (signature_.outputs.empty() ? rule_.outputs.size() : signature_.outputs.size()); ++i) {
      const CompiledRule::TensorPattern& output =
          signature_.outputs.empty()
              ? rule_.outputs[i]
              : *std::ranges::find(rule_.outputs, signature_.outputs[i], &CompiledRule::TensorPattern::name);
      if (call_.output_count > 0 && map_.outputs.size() >= call_.output_count) break;
      if (output.variadic && rule_.pieces.empty()) {
        add_listed_outputs(output);
        continue;
      }
      for (const FactorIds& piece : std::span(pieces).first(output.variadic ? pieces.size() : 1))
        add_output(output, piece);
    }
    if (call_.output_count > 0 && call_.output_count != map_.outputs.size()) {
      unsupported("it has {} outputs, and its rule gives {}", call_.output_count, map_.outputs.size());
    }
  }

  FactorIds factors_named(const CompiledRule::Names* names) const {
    FactorIds all;
    for (const std::string& name : names ? std::span(*names) : std::span<const std::string>()) {
      for (const FactorId id : scope_.factors_named(name)) all.push_back(id);
    }
    return all;
  }

  void mark_factors() {
    for (const auto& entry : rule_.whole) {
      for (const FactorId id : factors_named(entry.chosen(interpreter_))) map_.factors[id].whole = true;
    }
    for (const CompiledRule::ReducedFactor& reduced : rule_.reduce) {
      const std::string* kind = reduced.kind.chosen(interpreter_);
      for (const FactorId id : kind ? scope_.factors_named(reduced.factor) : FactorIds()) {
        map_.factors[id].reduction = find_reduction(*kind).value_or(Reduction::sum);
        map_.factors[id].mean = *kind == "mean";
      }
    }
    for (const CompiledRule::StepsEntry& stepped : rule_.steps) {
      const FactorIds factors = factors_named(stepped.factors.chosen(interpreter_));
      if (!factors.empty()) map_.decompositions.push_back({factors, stepped.steps});
    }
    // If no operand and no argument changes with a factor, every rank's kernel would give all of it.
    for (FactorId id = 0; id < map_.factors.size(); ++id) {
      const auto passes_it = [&](const Localiser::SizeArgument& argument) {
        return std::ranges::any_of(argument.entries,
                                   [&](const auto& entry) { return std::ranges::count(entry.factors, id) > 0; });
      };
      const bool reaches_kernel =
          std::ranges::any_of(map_.inputs, [&](const TensorMap& input) { return input.has(id); }) ||
          std::ranges::any_of(localiser_.sizes, passes_it);
      if (!reaches_kernel && !map_.has_decomposition(id)) map_.factors[id].whole = true;
    }
    for (const auto& entry : rule_.linear) {
      const CompiledRule::Names* names = entry.chosen(interpreter_);
      if (names) add_linear(*names);
    }
  }

  // Only where every result is split with the leader, and no tensor would have an axis twice.
  void pair_factors(const CompiledRule::Paired& paired, bool is_sparse) {
    const FactorIds leaders = scope_.factors_named(paired.leader), followers = scope_.factors_named(paired.follower);
    if (leaders.size() != 1 || followers.size() != 1) return;
    Pairing pairing{paired.kind, leaders[0], followers[0], 1, is_sparse && paired.kind == Pairing::Kind::ring};
    const auto has_both = [&](const TensorMap& each) { return each.has(pairing.leader) && each.has(pairing.follower); };
    const auto follows_leader = [&](const TensorMap& each) { return each.has(pairing.leader) && !has_both(each); };
    const bool are_alike = map_.factors[pairing.leader].size == map_.factors[pairing.follower].size;
    if (std::ranges::any_of(map_.inputs, has_both) || !std::ranges::all_of(map_.outputs, follows_leader) ||
        (paired.kind == Pairing::Kind::ring && !are_alike) ||
        (paired.condition && !is_true(interpreter_.evaluate(*paired.condition))))
      return;
    for (const FactorId id : paired.copies.empty() ? FactorIds() : scope_.factors_named(paired.copies))
      pairing.copies *= static_cast<double>(map_.factors[id].size);
    map_.pairing = pairing;
  }

  // A set with a member that is a plain number is left out: every rank would count that number.
  void add_linear(const CompiledRule::Names& names) {
    absl::InlinedVector<int, 2> set;
    for (const std::string& name : names) {
      const Scope::Argument* argument = scope_.argument(name);
      if (!argument || argument->count == 0) continue;
      if (argument->slot->input < 0) return;
      for (int i = 0; i < argument->count; ++i) set.push_back(argument->slot->input + i);
    }
    map_.linear.push_back(std::move(set));
  }

  void describe_costs() {
    map_.aliases = rule_.aliases;
    map_.kernel = rule_.kernel;
    if (!rule_.flops) return;
    map_.flops.emplace();
    for (const ProductTerm& term : *rule_.flops) map_.flops->push_back({term.coefficient, factors_named(&term.names)});
  }

  double density() {
    if (!rule_.density) return 1;
    try {
      const RuleValue value = interpreter_.evaluate(*rule_.density);
      const Literal& part = as_literal(value);
      if (part.size() == 1 && part.number(0) >= 0 && part.number(0) <= 1) return part.number(0);
      refuse("the density must be one number from 0 to 1");
    } catch (const Refusal& refusal) {
      if (!is_unsupported(refusal)) throw;
      return 1;  // It depends on something known only at run time, which is no reason to keep the call whole.
    }
  }

  void mark_saved(const CompiledRule::SavedTensor& tensor, Saved& saved) const {
    const auto bit = [](std::size_t position) { return position < 64 ? std::uint64_t{1} << position : 0; };
    if (tensor.is_output) {
      for (std::size_t i = 0; i < output_names_.size(); ++i) {
        if (output_names_[i] == tensor.name) saved.outputs |= bit(i);
      }
      return;
    }
    const Scope::Argument* argument = scope_.argument(tensor.name);
    if (!argument || argument->count == 0 || argument->slot->input < 0) return;
    for (int i = 0; i < argument->count; ++i) {
      if (tensor.index.value_or(i) == i) saved.inputs |= bit(argument->slot->input + i);
    }
  }

  void describe_training(std::string_view op) {
    map_.backward_flops = rule_.backward_flops;
    map_.keeps_mask = rule_.keeps_mask && is_true(interpreter_.evaluate(*rule_.keeps_mask));
    const auto* tensors = rule_.saves_for(op);
    if (!tensors) return;
    Saved& saved = map_.saves.emplace();
    for (const CompiledRule::SavedTensor& tensor : *tensors) mark_saved(tensor, saved);
  }

  void describe_counts() {
    map_.counts = {rule_.counts_cut_output, factors_named(&rule_.counts_matrix), rule_.counts_unit_dims_unmapped,
                   rule_.counts_partial_if && is_true(interpreter_.evaluate(*rule_.counts_partial_if))};
  }

  const CompiledRule& rule_;
  const Signature& signature_;
  const Call& call_;
  Tracer* tracer_;              // Null unless the call is dynamic.
  bool lacks_factors_ = false;  // Whether a dimension was left without the factor that its pattern names.
  Scope scope_;
  FactorMap map_;
  Interpreter interpreter_{call_, scope_, map_.factors};
  Matcher matcher_{map_.factors, scope_, interpreter_};
  absl::InlinedVector<MatchedShape, 3> subjects_;          // The tensors first, then the sizes.
  absl::InlinedVector<int, 4> positions_;                  // Of the tensors, among the call's inputs.
  absl::InlinedVector<std::string_view, 2> output_names_;  // In `out`, for each of the call's outputs.
  Localiser localiser_;
};

class YamlRule : public Rule {
 public:
  YamlRule(CompiledRuleSource compiled, std::string_view op) : compiled_(std::move(compiled)), op_(op) {}

  FactorMap bind(const Call& call) const override {
    const Signature& signature = this->signature();
    return bind_if_mentioned(call, mentioned_, [&] { return Binder(rule_, signature, call).bind(op_); });
  }

  std::optional<FactorMap> trace(const Call& call, Tracer& tracer) const override {
    const Signature& signature = this->signature();
    return bind_if_mentioned(call, mentioned_, [&] { return Binder(rule_, signature, call, &tracer).bind(op_); });
  }

  std::uint64_t inputs_read(const Call& call) const override {
    std::uint64_t read = 0;
    for (const Scope::Argument& argument : match_arguments(signature(), call)) {
      const int input = argument.slot->input;
      if (!argument.is_tensor && argument.count > 0 && input >= 0 && input < 64) read |= std::uint64_t{1} << input;
    }
    return read;
  }

 private:
  // The first use compiles the rule. After that, threads take no lock.
  const Signature& signature() const {
    if (const Signature* known = signature_.load(std::memory_order_acquire)) return *known;
    const std::scoped_lock lock(mutex_);
    if (!rule_) {
      rule_ = compiled_();
      mentioned_ = rule_->passes;
      for (const Parameter& parameter : rule_->signature_for(op_).parameters) mentioned_.push_back(parameter.spelling);
    }
    return *(signature_ = &rule_->signature_for(op_));
  }

  CompiledRuleSource compiled_;
  std::string op_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const CompiledRule> rule_;
  mutable std::vector<std::string> mentioned_;  // The attributes that a call may set.
  mutable std::atomic<const Signature*> signature_ = nullptr;
};

}  // namespace

std::shared_ptr<const Rule> make_rule(CompiledRuleSource compiled, std::string_view op) {
  return std::make_shared<const YamlRule>(std::move(compiled), op);
}

}  // namespace shardwright
