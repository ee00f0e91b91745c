// Evaluates expressions as far as the call alone decides them: numbers, lists, texts, shapes.
//
// With x of shape [4, 6], `x.shape[-1] // 2` is 3. `x + 1` needs the contents of x, and is refused here; the
// subclass in core/steps/ emits it into a rank's program.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "core/program/primitives.h"
#include "core/rules/scope.h"

namespace shardwright {

// Tensors among the call's inputs, whose contents are not known.
struct InputRange {
  int first;
  int count;
};

// A value in a rank's program, read as one dimension for each of `labels`. The value itself may have any shape
// with the same order of elements.
struct LabelledValue {
  ValueId value;
  FactorIds labels;
  Shape extents;
};

// A number or list that depends on dynamic lengths: see tracer.h.
struct TracedValue {
  Tracer* tracer;
  TensorType type;
  std::vector<std::int32_t> elements;  // Formulas.
};

// What an expression evaluates to: none, a number or list, a text, factors, inputs, a computed tensor, several of
// those, or formulas.
using RuleValue = std::variant<std::monostate, Literal, std::string, FactorIds, InputRange, LabelledValue,
                               std::vector<LabelledValue>, TracedValue>;

inline bool is_none(const RuleValue& term) { return std::holds_alternative<std::monostate>(term); }
// As in Python: not none, 0, or empty.
bool is_true(const RuleValue& term);
// These three refuse formulas, as unsupported.
const Literal& as_literal(const RuleValue& term);
std::int64_t as_integer(const RuleValue& term);
std::vector<std::int64_t> as_integers(const RuleValue& term);

// It borrows the call, the scope and the factors, and sees those that the matcher adds later.
class Interpreter {
 public:
  Interpreter(const Call& call, const Scope& scope, const std::vector<Factor>& factors)
      : call_(call), scope_(scope), factors_(factors) {}
  virtual ~Interpreter() = default;

  RuleValue evaluate(const Expression& expression);
  // Refused as unsupported if it is an input whose contents are known only at run time.
  RuleValue value_of(const Scope::Argument& argument);
  // Of a tensor or number, or the one that a text or an attribute's number names.
  DType dtype_of(const RuleValue& term) const;

 protected:
  virtual RuleValue look_up(const std::string& name);
  // Any function that needs a rank or a tensor's contents.
  virtual RuleValue apply_to_tensors(const Expression& expression, std::vector<RuleValue> operands);
  virtual TensorType type_of(const RuleValue& term) const;

  const Call& call() const { return call_; }
  const Scope& scope() const { return scope_; }

 private:
  RuleValue apply(const Expression& expression);
  bool is_known_now(const Expression& expression);
  RuleValue apply_traced(const Expression& expression, std::vector<RuleValue> operands);
  std::optional<RuleValue> traced_sizes(const Builtin& function, std::span<const RuleValue> operands) const;
  // The functions that need only their operands' types and sizes. None for any other.
  std::optional<RuleValue> describe(const Builtin& function, std::span<const RuleValue> operands) const;

  const Call& call_;
  const Scope& scope_;
  const std::vector<Factor>& factors_;
  int depth_ = 0;
};

}  // namespace shardwright
