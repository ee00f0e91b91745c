#include "planner/recipe_meshes.h"

#include <numeric>

#include "core/support/limits.h"
#include "core/support/refusal.h"
#include "planner/pipeline/blocks.h"
#include "planner/step_search/tuning.h"

namespace shardwright {
namespace {

void check_counts(const Recipe& recipe, std::optional<std::int64_t> devices) {
  if (devices && (*devices < 1 || *devices > kMaxDevices))
    refuse("{} devices make no mesh; the limit is {}", *devices, kMaxDevices);
  const std::int64_t product =
      recipe.dp.value_or(1) * recipe.cp.value_or(1) * recipe.tp.value_or(1) * recipe.pp.value_or(1);
  const bool is_whole = recipe.dp && recipe.cp && recipe.tp && recipe.pp;
  if (devices && (*devices % product != 0 || (is_whole && product != devices)))
    refuse("the recipe's dp, cp, tp and pp multiply to {}, which does not make {} devices", product, *devices);
  if (recipe.virtual_stages > 1 && recipe.schedule.value_or(Schedule::interleaved) != Schedule::interleaved)
    refuse("virtual_stages={} needs schedule=interleaved, not {}", *recipe.virtual_stages, name_of(*recipe.schedule));
}

std::vector<std::int64_t> divisors_of(std::int64_t count) {
  std::vector<std::int64_t> divisors;
  for (std::int64_t each = 1; each <= count; ++each) {
    if (count % each == 0) divisors.push_back(each);
  }
  return divisors;
}

// What the counts have to suit.
struct ModelFacts {
  std::int64_t batch;
  std::int64_t sequence;
  std::int64_t experts = 0;  // The greatest count that divides every layer's.
  std::int64_t blocks = 1;
  bool attends = false;
};

ModelFacts facts_of(const BoundGraph& bound, Request request, bool may_stage) {
  ModelFacts facts{std::max<std::int64_t>(batch_of(bound), 1), sequence_of(bound)};
  facts.attends = tokens_of(bound) > 0;
  for (const BoundNode& node : bound.nodes) {
    const FactorMap& map = bound.binding_of(node).map;
    facts.attends = facts.attends || map.kernel == Kernel::attention;
    if (map.pairing && map.pairing->kind == Pairing::Kind::dispatch)
      facts.experts = std::gcd(facts.experts, map.factors[map.pairing->follower].size);
  }
  if (!request.stage_pins.empty()) {
    facts.blocks = kMaxNodes;  // Pins may leave a stage empty.
  } else if (may_stage) {
    request.pins.clear();
    request.training.reset();
    facts.blocks = std::ssize(find_blocks(make_task(bound, mesh_of({}), request)).blocks);
  }
  return facts;
}

std::optional<std::string> objection_to_stages(const ModelFacts& model, const Recipe& recipe, std::int64_t pp) {
  const std::int64_t stages = pp * recipe.virtual_stages.value_or(recipe.schedule == Schedule::interleaved ? 2 : 1);
  if (pp == 1 && (stages > 1 || recipe.schedule.value_or(Schedule::one_f_one_b) != Schedule::one_f_one_b))
    return "its schedule and virtual_stages need pipeline stages, and so pp above 1";
  if (stages > model.blocks) {
    return fmt::format("pp={} makes {} stages, and the model has only {} layers and other parts to give them", pp,
                       stages, model.blocks);
  }
  return std::nullopt;
}

std::optional<std::string> objection(const ModelFacts& model, const Recipe& recipe, const Degrees& degrees) {
  const auto [dp, cp, tp, pp, ep] = degrees;
  const auto [batch, sequence] = std::pair(model.batch, model.sequence);
  if (batch % dp != 0) return fmt::format("dp={} does not divide the batch of {}", dp, batch);
  if (const std::int64_t rows = recipe.microbatch.value_or(batch / dp);
      batch / dp % rows != 0 || batch / dp / rows > kMostMicrobatches) {
    return fmt::format("with dp={} a rank has {} rows, which do not fall into at most {} of microbatch={}", dp,
                       batch / dp, kMostMicrobatches, rows);
  }
  if (cp > 1 && (sequence < 2 || sequence % cp != 0))
    return fmt::format("cp={} does not divide the inputs' sequence of {}", cp, sequence);
  if (recipe.sequence_parallel == true && tp > 1 && (sequence < 2 || sequence / cp % tp != 0))
    return fmt::format("sequence_parallel=1 needs a sequence that tp={} divides, and a rank's is {}", tp,
                       sequence / cp);
  if (ep > 1 && model.experts == 0) return fmt::format("ep={} needs experts, and no operator routes rows to any", ep);
  if (ep > 1 && model.experts % ep != 0) return fmt::format("ep={} does not divide the {} experts", ep, model.experts);
  if (dp % ep != 0 && (ep % cp != 0 || dp % (ep / cp) != 0))
    return fmt::format("ep={} must divide dp={}, or be cp={} times a count that does", ep, dp, cp);
  return objection_to_stages(model, recipe, pp);
}

}  // namespace

std::vector<Degrees> degrees_for(const BoundGraph& bound, const Request& request, const Recipe& recipe,
                                 std::optional<std::int64_t> devices) {
  check_counts(recipe, devices);
  const ModelFacts model = facts_of(bound, request, recipe.pp.value_or(devices.value_or(1)) > 1);
  const Degrees given{recipe.dp.value_or(1), recipe.cp.value_or(1), recipe.tp.value_or(1), recipe.pp.value_or(1),
                      recipe.ep.value_or(1)};
  std::vector<Degrees> all;
  std::optional<std::string> first_objection;
  const auto consider = [&](const Degrees& degrees) {
    const auto [dp, cp, tp, pp, ep] = degrees;
    if (recipe.dp.value_or(dp) != dp || !request.choices.admit({.dp = dp, .cp = cp, .tp = tp, .pp = pp, .ep = ep}))
      return;
    const std::optional<std::string> against = objection(model, recipe, degrees);
    if (!against) all.push_back(degrees);
    if (!first_objection) first_objection = against;
  };
  const auto among = [](const std::optional<std::int64_t>& own, std::int64_t multiple) {
    return own ? std::vector{*own} : divisors_of(multiple);
  };
  if (!devices) consider(given);
  // A sequence and experts are split unasked only for training, and the former only where there is attention.
  const std::int64_t sequence = request.training && model.attends ? model.sequence : 1;
  const std::int64_t experts = request.training ? std::max<std::int64_t>(model.experts, 1) : 1;
  for (const std::int64_t cp : devices ? among(recipe.cp, std::gcd(*devices, sequence)) : std::vector<std::int64_t>()) {
    for (const std::int64_t pp : among(recipe.pp, *devices / cp)) {
      for (const std::int64_t tp : among(recipe.tp, *devices / cp / pp)) {
        if (*devices % (cp * pp * tp) != 0) continue;
        for (const std::int64_t ep : among(recipe.ep, experts)) consider({*devices / (cp * pp * tp), cp, tp, pp, ep});
      }
    }
  }
  if (all.empty() && !first_objection)
    refuse("no dp, cp, tp and pp that the recipe allows make {} devices", devices.value_or(1));
  if (all.empty()) refuse("the recipe does not suit the model: {}", *first_objection);
  return all;
}

Mesh mesh_of(const Degrees& degrees) {
  const std::int64_t ep = degrees.dp % degrees.ep == 0 ? degrees.ep : degrees.ep / degrees.cp;
  std::vector<Mesh::Named> named{{"dp", degrees.dp / ep}};
  if (ep > 1) named.push_back({"ep", ep});
  if (degrees.cp > 1) named.push_back({"cp", degrees.cp});
  named.push_back({"tp", degrees.tp});
  return Mesh(std::move(named));
}

RecipeAxes axes_of(const Degrees& degrees) {
  const Mesh mesh = mesh_of(degrees);
  RecipeAxes axes;
  for (const Axis axis : mesh.axes()) {
    const std::string& name = mesh.named()[axis.index].name;
    (name == "tp" ? axes.tp : name == "cp" ? axes.cp : axes.dp).push_back(axis);
    if (name == "ep" || (name == "cp" && degrees.dp % degrees.ep != 0)) axes.ep.push_back(axis);
  }
  return axes;
}

Training training_by(const Recipe& recipe, Training training) {
  if (recipe.microbatch && training.microbatches)
    refuse("give either the recipe's microbatch or a number of microbatches, not both");
  if (recipe.recompute && training.recompute && recipe.recompute != training.recompute)
    refuse("the recipe has recompute={}, and {} is asked for beside it", name_of(*recipe.recompute),
           name_of(*training.recompute));
  if (recipe.recompute) training.recompute = recipe.recompute;
  training.backward = Backward::planned;
  Execution& execution = training.execution;
  execution = {recipe.overlap_dp.value_or(execution.overlap_dp), recipe.overlap_tp.value_or(execution.overlap_tp),
               recipe.fused.value_or(execution.fused)};
  return training;
}

}  // namespace shardwright
