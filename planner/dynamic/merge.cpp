#include "planner/dynamic/merge.h"

#include <algorithm>
#include <cmath>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

void require(bool holds) {
  if (!holds) unsupported("what a rank does would depend on a dynamic dimension");
}

// Whether two operations of one kind are the same, apart from the contents of a constant and the start of an Iota.
struct Alike {
  bool operator()(const primitive::Slice& a, const primitive::Slice& b) const {
    return a.starts == b.starts && a.steps == b.steps;
  }
  bool operator()(const primitive::Collective& a, const primitive::Collective& b) const {
    return a.send == b.send && a.receive == b.receive;
  }
  bool operator()(const primitive::Invoke& a, const primitive::Invoke& b) const { return a.replaced == b.replaced; }
  bool operator()(const primitive::Elementwise& a, const primitive::Elementwise& b) const {
    return a.function == b.function;
  }
  template <typename A, typename B>
  bool operator()(const A&, const B&) const {
    return std::is_same_v<A, B>;
  }
};

std::int64_t whole_number(const Literal& literal, std::int64_t index) {
  if (literal.floats.empty()) return literal.ints[index];
  const double number = literal.floats[index];
  require(number == std::floor(number) && std::abs(number) < 0x1p53);
  return static_cast<std::int64_t>(number);
}

// Goes through the two programs in step. An extent that differs becomes unknown, and a constant that differs becomes an
// input, which is computed at run time.
class ProgramMerger {
 public:
  ProgramMerger(const Twice<RankProgram>& pair, const StandIns& stand_ins)
      : pair_(pair), stand_ins_(stand_ins), general_(pair[0]), values_(general_.values.size(), kAbsent) {}

  Fragment merge() && {
    const RankProgram& second = pair_[1];
    require(general_.values.size() == second.values.size() && general_.outputs == second.outputs &&
            general_.instructions.size() == second.instructions.size());
    for (const ValueId input : general_.inputs) values_[input] = builder_.input(generalised(input));
    for (std::size_t i = 0; i < second.instructions.size(); ++i) add(general_.instructions[i], second.instructions[i]);
    std::vector<ValueId> outputs = general_.outputs;
    for (ValueId& output : outputs) output = values_[output];
    return {std::move(builder_).finish(std::move(outputs)), std::move(sizes_)};
  }

 private:
  const Shape& shape(int turn, ValueId value) const { return pair_[turn].values[value].type.shape; }

  const TensorType& generalised(ValueId value) {
    TensorType& type = general_.values[value].type;
    require(type.shape.size() == shape(1, value).size());
    for (std::size_t dim = 0; dim < type.shape.size(); ++dim) {
      if (type.shape[dim] != shape(1, value)[dim]) type.shape[dim] = kUnknown;
    }
    return type;
  }

  ValueId size(const Literal& first, const Literal& second) {
    require(first.type == second.type);
    RuntimeSize& size = sizes_.emplace_back(first.type);
    for (std::int64_t i = 0; i < first.size(); ++i) {
      const std::optional<Monomial> element = stand_ins_.decode({whole_number(first, i), whole_number(second, i)});
      require(element.has_value());
      size.elements.push_back(*element);
    }
    return builder_.input(first.type);
  }

  ValueId extents_of(ValueId value) {
    const auto list = [&](int turn) {
      return Literal::integers({shape(turn, value).begin(), shape(turn, value).end()});
    };
    return size(list(0), list(1));
  }

  ValueId constant(const Literal& first, const Literal& second, ValueId result) {
    const TensorType& type = general_.values[result].type;
    if (is_known(type.shape)) {
      const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
      const bool is_fixed = first.ints == second.ints && std::ranges::equal(first.floats, second.floats, same);
      return is_fixed ? builder_.constant(first) : size(first, second);
    }
    require(elements(type.shape) == 0);
    Literal empty{type, {}, {}};
    std::ranges::replace(empty.type.shape, kUnknown, 1);
    return builder_.emit(primitive::Broadcast{}, {builder_.constant(std::move(empty)), extents_of(result)}, type);
  }

  // A slice or a concatenation must leave alone the extents that it does not know.
  void check_unknown_extents(const Instruction& instruction) const {
    const ValueId result = instruction.results[0];
    const Shape& general = general_.values[result].type.shape;
    for (std::size_t dim = 0; dim < general.size(); ++dim) {
      for (const int turn : {0, 1})
        require(general[dim] != kUnknown || shape(turn, result)[dim] == shape(turn, instruction.operands[0])[dim]);
    }
  }

  void add(const Instruction& first, const Instruction& second) {
    const Operation& operation = first.operation;
    require(first.operands == second.operands && first.results == second.results &&
            std::visit(Alike(), operation, second.operation));
    for (const ValueId result : first.results) {
      if (result != kAbsent) generalised(result);
    }
    const ValueId result = first.results[0];
    if (const auto* own = std::get_if<primitive::Constant>(&operation)) {
      values_[result] = constant(own->value, std::get<primitive::Constant>(second.operation).value, result);
      return;
    }
    if (std::holds_alternative<primitive::Slice>(operation) || std::holds_alternative<primitive::Concat>(operation))
      check_unknown_extents(first);
    const bool makes_extents = std::holds_alternative<primitive::Iota>(operation) ||
                               std::holds_alternative<primitive::Reshape>(operation) ||
                               std::holds_alternative<primitive::Broadcast>(operation);
    Instruction with_shape = first;
    if (makes_extents && !is_known(general_.values[result].type.shape)) {
      with_shape.operands.push_back(static_cast<ValueId>(values_.size()));
      values_.push_back(extents_of(result));
    }
    auto* iota = std::get_if<primitive::Iota>(&with_shape.operation);
    const Twice<std::int64_t> starts{iota ? iota->start : 0,
                                     iota ? std::get<primitive::Iota>(second.operation).start : 0};
    if (starts[0] != starts[1]) iota->start = 0;
    copy_instruction(builder_, general_, with_shape, values_);
    if (starts[0] == starts[1]) return;
    const ValueId start = size(Literal::integer(starts[0]), Literal::integer(starts[1]));
    values_[result] = builder_.apply(Function::add, {values_[result], start});
  }

  const Twice<RankProgram>& pair_;
  const StandIns& stand_ins_;
  RankProgram general_;  // The first program, with unknown extents where the second differs.
  std::vector<ValueId> values_;
  Builder builder_;
  std::vector<RuntimeSize> sizes_;
};

}  // namespace

Fragment merged(const Twice<RankProgram>& pair, const StandIns& stand_ins) {
  return ProgramMerger(pair, stand_ins).merge();
}

void copy_instruction(Builder& builder, const RankProgram& program, const Instruction& instruction,
                      std::vector<ValueId>& values) {
  ValueIds operands, results;
  for (const ValueId operand : instruction.operands) operands.push_back(operand == kAbsent ? kAbsent : values[operand]);
  if (const auto* invoke = std::get_if<primitive::Invoke>(&instruction.operation)) {
    std::vector<std::optional<TensorType>> types;
    for (const ValueId result : instruction.results)
      types.push_back(result == kAbsent ? std::nullopt : std::optional(program.values[result].type));
    results = builder.invoke(*invoke, std::move(operands), types);
  } else {
    results = {builder.emit(instruction.operation, std::move(operands), program.values[instruction.results[0]].type)};
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] != kAbsent) values[instruction.results[i]] = results[i];
  }
}

}  // namespace shardwright
