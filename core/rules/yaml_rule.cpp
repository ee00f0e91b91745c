#include "core/rules/yaml_rule.h"

#include <atomic>
#include <mutex>

#include "core/rules/bind_rule.h"
#include "core/rules/unmentioned.h"

namespace shardwright {
namespace {

class YamlRule : public Rule {
 public:
  YamlRule(CompiledRuleSource compiled, std::string_view op) : compiled_(std::move(compiled)), op_(op) {}

  FactorMap bind(const Call& call) const override {
    const Signature& signature = this->signature();
    return bind_if_mentioned(call, mentioned_, [&] { return bind_rule(rule_, op_, signature, call, nullptr); });
  }

  std::optional<FactorMap> trace(const Call& call, Tracer& tracer) const override {
    const Signature& signature = this->signature();
    return bind_if_mentioned(call, mentioned_, [&] { return bind_rule(rule_, op_, signature, call, &tracer); });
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
