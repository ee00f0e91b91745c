// A plan as a point in the search space, with its pins loosened so that any of them can be lifted.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "planner/plan.h"
#include "planner/search/choices.h"
#include "solver/nearby.h"

namespace shardwright {

class PlanSpace {
 public:
  // It refers to `plan`.
  explicit PlanSpace(const Plan& plan);

  // None if the plan lies outside the space, as one edited by hand may.
  const std::optional<Choices>& chosen() const { return chosen_; }
  const solver::Problem& problem() const { return formulation_.problem; }
  // Null unless the variable is a pinned tensor's.
  const Pin* pin_of(solver::VariableId variable) const;

  // The variables that decide whether it needs a collective.
  std::vector<solver::VariableId> variables_of(CommunicationSite site) const;
  // What a device receives for it in one pass.
  double bytes(CommunicationSite site, const Choices& choices);
  // They leave the choices under which it needs no collective.
  std::vector<solver::Ban> bans(CommunicationSite site);
  // Those that a variable decides in which the two differ.
  std::vector<CommunicationSite> changed(const Choices& before, const Choices& after) const;

  // The variable that decides the layout in which the tensor bears its name.
  Formulation::LayoutVariable naming(TensorId tensor) const;
  const Layout& layout(Formulation::LayoutVariable variable, std::int32_t choice) const {
    return candidates_.layouts().chosen(variable.choices, choice);
  }

  Estimate estimate(const Choices& choices) const;

 private:
  using MoveEdge = Formulation::MoveEdge;

  void locate(const Assignment& assignment, const Candidates& candidates);
  double bytes(const MoveEdge& edge, std::int32_t first, std::int32_t second);
  double move_bytes(TensorId tensor, const Layout& from, const Layout& to);

  const Task& task_;
  StepOptions options_;
  Candidates candidates_;
  Formulation formulation_;
  std::optional<Choices> chosen_;
  std::map<solver::VariableId, const Pin*> pins_;
  std::map<CommunicationSite, std::vector<MoveEdge>> move_edges_;
  absl::flat_hash_map<std::tuple<TensorType, Layout, Layout>, double> move_bytes_;
};

}  // namespace shardwright
